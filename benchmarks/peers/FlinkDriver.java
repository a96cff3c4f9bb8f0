import java.time.Duration;
import org.apache.flink.api.common.eventtime.Watermark;
import org.apache.flink.api.common.eventtime.WatermarkGenerator;
import org.apache.flink.api.common.eventtime.WatermarkOutput;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.cep.CEP;
import org.apache.flink.cep.pattern.Pattern;
import org.apache.flink.cep.pattern.conditions.IterativeCondition;
import org.apache.flink.cep.pattern.conditions.SimpleCondition;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.DataStreamUtils;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.co.ProcessJoinFunction;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.util.Collector;

/** Usage: FlinkDriver WORKLOAD.FORM DATA PASSES, where the form is `pattern` or `joins`. */
public final class FlinkDriver {
    // The job runs inside this JVM.
    private static volatile long began;
    private static volatile long ended;
    private static volatile long results;

    /** One row. A join gives its earlier row, at the later one's event time. */
    public static final class Row {
        public char type;
        public long ts;
        public int key;
        public int v;

        static Row of(char type, long ts, int key, int v) {
            Row row = new Row();
            row.type = type;
            row.ts = ts;
            row.key = key;
            row.v = v;
            return row;
        }
    }

    public static void main(String[] args) throws Exception {
        String[] name = args[0].split("\\.");
        Harness.measure((file, maxRows) -> run(name[0], name[1], file, maxRows), args[1], Integer.parseInt(args[2]));
    }

    private static Harness.Pass run(String workload, String form, String file, long maxRows) throws Exception {
        StreamExecutionEnvironment env = StreamExecutionEnvironment.createLocalEnvironment(1);
        env.getConfig().enableObjectReuse();
        boolean isRare = workload.equals("rare");
        DataStream<Row> rows = env.fromSequence(0, 0)
                .flatMap((Long ignored, Collector<Row> out) -> {
                    began = System.nanoTime();
                    Harness.read(file, maxRows, (type, ts, key, v) -> {
                        if (isRare || (type == 'B' ? v < 100 : v > 900)) {
                            out.collect(Row.of(type, ts, key, v));
                        }
                    });
                })
                .returns(Row.class)
                .assignTimestampsAndWatermarks(WatermarkStrategy.<Row>forGenerator(context -> new EverySecond())
                        .withTimestampAssigner((row, previous) -> row.ts));
        long windowMillis = isRare ? 20_000 : 30_000;
        DataStream<Long> matches =
                form.equals("joins") ? joins(rows, windowMillis, isRare) : pattern(rows, windowMillis, workload);
        results = 0;
        matches.filter(match -> {
                    results++;
                    ended = System.nanoTime();
                    return false;
                })
                .sinkTo(new DiscardingSink<>());
        env.execute();
        return new Harness.Pass(results, ended - began);
    }

    /** With one task there is nothing to shuffle. */
    private static KeyedStream<Row, Integer> keyed(DataStream<Row> rows) {
        return DataStreamUtils.reinterpretAsKeyedStream(rows, row -> row.key, Types.INT);
    }

    private static DataStream<Long> pattern(DataStream<Row> rows, long windowMillis, String workload) {
        Pattern<Row, Row> a = Pattern.<Row>begin("a").where(is('A'));
        Pattern<Row, Row> all = switch (workload) {
            case "any" -> a.followedByAny("b").where(is('B')).followedByAny("c").where(is('C'));
            case "next" -> a.followedBy("b").where(is('B')).followedBy("c").where(is('C'));
            case "absence" -> a.notFollowedBy("b").where(is('B')).followedBy("c").where(is('C'));
            default -> a.followedByAny("b").where(above('B', "a")).followedByAny("c").where(above('C', "b"));
        };
        // Flink's window leaves out its end.
        return CEP.pattern(keyed(rows), all.within(Duration.ofMillis(windowMillis + 1)))
                .select(match -> match.get("a").get(0).ts, Types.LONG);
    }

    private static SimpleCondition<Row> is(char type) {
        return SimpleCondition.of(row -> row.type == type);
    }

    private static IterativeCondition<Row> above(char type, String step) {
        return new IterativeCondition<>() {
            @Override
            public boolean filter(Row row, Context<Row> context) throws Exception {
                return row.type == type && context.getEventsForPattern(step).iterator().next().v < row.v;
            }
        };
    }

    /** From each C back to its Bs, and from each such pair back to its As. */
    private static DataStream<Long> joins(DataStream<Row> rows, long windowMillis, boolean mustRise) {
        DataStream<Row> pairs = earlier(rows.filter(row -> row.type == 'C'), rows, 'B', windowMillis, mustRise);
        return earlier(pairs, rows, 'A', windowMillis, mustRise).map(row -> row.ts, Types.LONG);
    }

    private static DataStream<Row> earlier(
            DataStream<Row> later, DataStream<Row> rows, char type, long windowMillis, boolean mustRise) {
        return keyed(later)
                .intervalJoin(keyed(rows.filter(row -> row.type == type)))
                .between(Duration.ofMillis(-windowMillis), Duration.ofMillis(-1))
                .process(new ProcessJoinFunction<Row, Row, Row>() {
                    @Override
                    public void processElement(Row next, Row row, Context context, Collector<Row> out) {
                        if (row.ts < next.ts && (!mustRise || row.v < next.v)) {
                            out.collect(row);
                        }
                    }
                });
    }

    /** A watermark for each second of event time. */
    private static final class EverySecond implements WatermarkGenerator<Row> {
        private long last;

        @Override
        public void onEvent(Row row, long ts, WatermarkOutput output) {
            if (ts - last >= 1_000) {
                last = ts;
                output.emitWatermark(new Watermark(ts - 1));
            }
        }

        @Override
        public void onPeriodicEmit(WatermarkOutput output) {}
    }
}

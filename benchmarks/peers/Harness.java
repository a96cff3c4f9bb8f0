import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;

/** What the peers' drivers share: a CSV reader that allocates nothing, and the timing. */
final class Harness {
    private static final long WARM_UP_ROWS = 500_000;

    interface RowSink {
        void accept(char type, long ts, int key, int v) throws Exception;
    }

    record Pass(long results, long nanos) {}

    interface Job {
        Pass run(String file, long maxRows) throws Exception;
    }

    /** Warms up, then prints the results and the seconds of each timed pass. */
    static void measure(Job job, String file, int passes) throws Exception {
        job.run(file, WARM_UP_ROWS);
        for (int i = 0; i < passes; i++) {
            Pass pass = job.run(file, Long.MAX_VALUE);
            System.out.println("pass " + pass.results() + " " + pass.nanos() / 1e9);
        }
        System.exit(0);
    }

    /** Reads rows of `type,ts,key,v` below a header. */
    static void read(String file, long maxRows, RowSink sink) throws Exception {
        try (InputStream in = new FileInputStream(file)) {
            skipLine(in);
            byte[] buffer = new byte[1 << 16];
            long[] numbers = new long[4];
            char type = 0;
            int cell = 0;
            long number = 0;
            long rows = 0;
            for (int size; (size = in.read(buffer)) > 0; ) {
                for (int i = 0; i < size; i++) {
                    byte next = buffer[i];
                    if (next == ',') {
                        numbers[cell++] = number;
                        number = 0;
                    } else if (next == '\n') {
                        sink.accept(type, numbers[1], (int) numbers[2], (int) number);
                        cell = 0;
                        number = 0;
                        if (++rows == maxRows) {
                            return;
                        }
                    } else if (cell == 0) {
                        type = (char) next;
                    } else {
                        number = number * 10 + next - '0';
                    }
                }
            }
        }
    }

    private static void skipLine(InputStream in) throws IOException {
        for (int next = 0; next != '\n' && next >= 0; ) {
            next = in.read();
        }
    }
}

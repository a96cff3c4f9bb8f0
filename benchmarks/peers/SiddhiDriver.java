import io.siddhi.core.SiddhiAppRuntime;
import io.siddhi.core.SiddhiManager;
import io.siddhi.core.event.Event;
import io.siddhi.core.stream.input.InputHandler;
import io.siddhi.core.stream.output.StreamCallback;
import java.nio.file.Files;
import java.nio.file.Path;

/** Usage: SiddhiDriver APP DATA PASSES. The app reads A, B and C, or all rows as S. */
public final class SiddhiDriver {
    /** Later than any row. */
    private static final long END = 4_000_000_000_000L;

    public static void main(String[] args) throws Exception {
        String app = Files.readString(Path.of(args[0]));
        Harness.measure((file, maxRows) -> run(app, file, maxRows), args[1], Integer.parseInt(args[2]));
    }

    private static Harness.Pass run(String app, String file, long maxRows) throws Exception {
        SiddhiManager manager = new SiddhiManager();
        SiddhiAppRuntime runtime = manager.createSiddhiAppRuntime(app);
        long[] results = {0};
        runtime.addCallback("Results", new StreamCallback() {
            @Override
            public void receive(Event[] events) {
                results[0] += events.length;
            }
        });
        boolean isOneStream = runtime.getStreamDefinitionMap().containsKey("S");
        InputHandler[] inputs = new InputHandler[3];
        for (int i = 0; i < inputs.length; i++) {
            inputs[i] = runtime.getInputHandler(isOneStream ? "S" : "ABC".substring(i, i + 1));
        }
        runtime.start();

        long began = System.nanoTime();
        Harness.read(file, maxRows, (type, ts, key, v) -> inputs[type - 'A'].send(ts, new Object[] {ts, key, v}));
        if (isOneStream) {
            // Only a later event closes the last window. Its own mean is too low to be a result.
            inputs[0].send(END, new Object[] {END, -1, 0});
        }
        long nanos = System.nanoTime() - began;
        manager.shutdown();
        return new Harness.Pass(results[0], nanos);
    }
}

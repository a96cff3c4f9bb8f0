/** The content of an element. A string is always text. False and absent values are skipped. */
type Child = Node | string | number | false | null | undefined | Child[];

/** Attributes, `on…` handlers and a `style` of CSS properties; or just the classes. */
type Props = string | Record<string, unknown>;

type Tone = "good" | "warn" | "bad" | "info" | "quiet";

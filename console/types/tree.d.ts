/** What the console and the simulation's report give to the tree that draws them. */
declare namespace Tree {
  interface Item {
    name: string;
    parent: string | null;
    /** One of the states that `ui/badges.js` lists. */
    state: string;
    body: Child;
    link?: Link;
    isFaint?: boolean;
  }

  /** A node's uplink. */
  interface Link extends Load {
    look: "live" | "idle" | "broken";
    label: Child;
  }

  interface Load {
    /** The bytes that the link carries in a second. */
    sent?: number;
    /** The bytes that it would carry if every event were shipped. */
    whole?: number;
  }

  interface View {
    items: Item[];
    selected?: string;
    wanted?: (item: Item) => boolean;
    /** For some nodes, the backup to which they would go. */
    detours?: Record<string, string>;
  }
}

//! Where each node last attached, so that a former parent cannot show an old seal while it is away.

use std::collections::BTreeMap;

use fogcep_proto::Member;

/// The latest attachment of each node that was seen on any link.
#[derive(Default)]
pub(crate) struct Attachments(BTreeMap<String, Attachment>);

struct Attachment {
    parent: String,
    disk: u64,
    /// How often the node had started on that disk, and attached since.
    count: (u32, u32),
}

impl Attachments {
    /// Remembers the member's attachment, unless a later one is known.
    pub(crate) fn record(&mut self, member: &Member) {
        let (disk, count) = (member.disk, (member.boot, member.attachment));
        if self.0.get(&member.name).is_none_or(|last| last.disk != disk || last.count < count) {
            let parent = member.parent.clone();
            self.0.insert(member.name.clone(), Attachment { parent, disk, count });
        }
    }

    /// Whether the node has attached to another parent since it sealed `old`.
    pub(crate) fn has_moved(&self, old: &Member) -> bool {
        self.0.get(&old.name).is_some_and(|last| {
            let is_later = last.disk == old.disk && last.count > (old.boot, old.attachment);
            is_later && last.parent != old.parent
        })
    }
}

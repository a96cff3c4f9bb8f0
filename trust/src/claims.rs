//! Lets a child speak only for itself and the nodes below it.
//!
//! A node seals the name of the parent that it attaches to. The seal travels up with its `Member`,
//! and every node on the way checks that the seals form a chain down from its own child.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fogcep_plan::MAX_DEPTH;
use fogcep_proto::credentials::Seal;
use fogcep_proto::{Member, Members, Message, Up, up};

use crate::key::Purpose;
use crate::{Certificate, Identity, Refusal, statement};

impl Identity {
    /// Adds this node's seal to its own entry in a message for that parent.
    pub fn vouch(&self, members: &mut Members, parent: &str) {
        let name = self.name();
        for own in members.changed.iter_mut().filter(|member| member.name == name) {
            own.proof =
                self.seal(Purpose::Attachment, &statement::attachment(own, parent)).encode_to_vec();
        }
    }
}

/// What one child has claimed on its link.
pub struct Claims {
    identity: Arc<Identity>,
    child: Certificate,
    sealed: BTreeMap<String, (Member, Certificate)>,
    /// The members that the core has been told of.
    believed: BTreeSet<String>,
}

impl Claims {
    /// Begins to check the link of the node that showed that certificate.
    pub fn new(identity: Arc<Identity>, child: Certificate) -> Self {
        Self { identity, child, sealed: BTreeMap::new(), believed: BTreeSet::new() }
    }

    /// The part of a message that may be believed. It fails on what no honest child sends.
    pub fn screen(&mut self, message: Up) -> Result<Option<Up>, Refusal> {
        let is_believed = match &message.body {
            Some(up::Body::Hello(hello)) => self.child.expect_name(&hello.name).map(|()| true)?,
            // An honest relay may pass on the last words of a node that has just gone.
            Some(up::Body::Report(report)) => self.believed.contains(&report.node),
            Some(up::Body::ReportChange(change)) => self.believed.contains(&change.node),
            Some(up::Body::Samples(samples)) => self.believed.contains(&samples.node),
            Some(up::Body::Expiry(expiry)) => self.believed.contains(&expiry.node),
            Some(up::Body::SinkAnswer(answer)) => self.believed.contains(&answer.node),
            Some(up::Body::JournalPage(page)) => self.believed.contains(&page.node),
            // The core takes data only for what it asked of this child, and from those origins.
            Some(up::Body::Data(_) | up::Body::Fetch(_) | up::Body::AskTime(_)) | None => true,
            Some(up::Body::Ping(_) | up::Body::Ack(_)) => true,
            Some(up::Body::Members(members)) => return Ok(Some(self.update(members)?.into())),
        };
        Ok(is_believed.then_some(message))
    }

    /// The changes among the members that a new bulletin brings, if any.
    pub fn review(&mut self) -> Result<Option<Up>, Refusal> {
        let members = self.update(&Members::default())?;
        Ok((members != Members::default()).then(|| members.into()))
    }

    fn update(&mut self, members: &Members) -> Result<Members, Refusal> {
        let bulletin = self.identity.bulletin();
        bulletin.judge(&self.child)?;
        members.gone.iter().for_each(|name| drop(self.sealed.remove(name)));
        members.changed.iter().try_for_each(|member| self.enter(member.clone()))?;

        let attachments = self.identity.attachments.lock().expect("a panic ends the process");
        // An honest relay may not have heard of a revocation or a move yet, so these are left out.
        let counts = |(member, signer): &&(Member, Certificate)| {
            let is_outdated = member.name != self.child.name && attachments.has_moved(member);
            !is_outdated && bulletin.judge(signer).is_ok()
        };
        let parents = self.sealed.values().filter(counts).map(|(it, _)| (&it.name, &it.parent));
        let parents: BTreeMap<_, _> = parents.collect();
        let is_below = |name: &&String| {
            let upward = std::iter::successors(Some(*name), |name| parents.get(name).copied());
            upward.take(MAX_DEPTH).any(|name| *name == self.child.name)
        };
        let believed: BTreeSet<_> = parents.keys().copied().filter(is_below).cloned().collect();

        let touched: BTreeSet<_> = members.changed.iter().map(|member| &member.name).collect();
        let news =
            believed.iter().filter(|it| touched.contains(it) || !self.believed.contains(*it));
        let changed = news.map(|name| self.sealed[name].0.clone()).collect();
        let gone = self.believed.difference(&believed).cloned().collect();
        self.believed = believed;
        Ok(Members { changed, gone })
    }

    fn enter(&mut self, mut member: Member) -> Result<(), Refusal> {
        if member.name == self.child.name {
            member.parent = self.identity.name();
        }
        let statement = statement::attachment(&member, &member.parent);
        let seal = Seal::decode(&*member.proof).unwrap_or_default();
        let signer = self.identity.anchor.unseal(Purpose::Attachment, &statement, &seal);
        let unproven = |_| Refusal::Unproven(member.name.escape_default().take(80).collect());
        let signer = signer.map_err(unproven)?;
        signer.expect_name(&member.name)?;

        if self.identity.bulletin().judge(&signer).is_ok() {
            self.identity.attachments.lock().expect("a panic ends the process").record(&member);
        }
        self.sealed.insert(member.name.clone(), (member, signer));
        Ok(())
    }
}

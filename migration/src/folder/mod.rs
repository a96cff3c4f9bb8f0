//! Upgrades a data folder in place, one file at a time.
//!
//! Each file says which version it has, and is replaced whole by a rename. So an upgrade that was cut
//! short needs no record of how far it came: the next one converts what is left. The order is:
//!
//! 1. The log is converted into a file beside it, and the trust files in memory. If that fails, the
//!    folder is still whole in version 1.
//! 2. The file `version` is raised. From now on version 1 refuses the folder without touching it.
//! 3. The trust files are replaced, and then the segments.
//! 4. The new log takes the old one's place. Until then, no journal opens on the folder.
//!
//! The MQTT subscriptions and the coordinator's index are the same in both versions.

mod catalog;
mod files;
mod log;
mod notes;
mod results;
mod segment;
#[cfg(test)]
mod tests;
mod trust;

use fogcep_store::{Disk, Error, Folder};

use self::files::{DRAFT, Files};

const VERSION_FILE: &str = "version";

/// Upgrades the folder if version 1 wrote any part of it, and otherwise changes nothing.
pub fn upgrade(folder: &mut Folder) -> Result<(), Error> {
    let mut trust = folder.inner("trust");
    upgrade_disks(folder, trust.as_mut().map(|trust| trust as _))
}

fn upgrade_disks(data: &mut dyn Disk, trust: Option<&mut dyn Disk>) -> Result<(), Error> {
    let mut data = Files::list(data)?;
    let outcome = convert(&mut data, trust.map(Files::list).transpose()?);
    if outcome.is_err() {
        // The disk may be full. A draft that stays behind is overwritten by the next attempt.
        [DRAFT, log::CONVERTED].into_iter().for_each(|draft| _ = data.remove(draft));
    }
    outcome
}

fn convert(data: &mut Files, mut trust: Option<Files>) -> Result<(), Error> {
    let is_marked_old = data.whole(VERSION_FILE)?.is_some_and(|it| it == b"fogcep data 1\n");
    let has_old_log = data.length(log::FILE).is_some()
        && (is_marked_old || data.header(log::FILE)?.is_some_and(|it| it.version == 1));
    if has_old_log {
        tracing::warn!("upgrading the data folder from version 1; a large one takes minutes");
    }
    let id = has_old_log.then(|| log::convert(data)).transpose()?;
    let credentials = trust.as_mut().map(trust::convert).transpose()?;

    if is_marked_old {
        data.replace(VERSION_FILE, &[b"fogcep data 2\n"])?;
    }
    if let Some((trust, credentials)) = trust.as_mut().zip(credentials) {
        credentials.iter().try_for_each(|(file, bytes)| trust.replace(file, &[bytes]))?;
    }
    if let Some(id) = id {
        for file in data.names().iter().filter(|file| segment::is_segment(file)) {
            segment::upgrade(data, file, id)?;
        }
        data.publish(log::CONVERTED, log::FILE)?;
        tracing::info!("upgraded the data folder to version 2");
    }
    Ok(())
}

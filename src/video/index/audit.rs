//! Whether a reader that has just opened a file would get any of its frames wrong.
//!
//! Such a reader takes the packets on trust that it cannot afford to look at, so a decode from start
//! to end proves nothing about it. Here every packet is looked at, and what that shows is compared
//! with what the reader would assume.

use super::Track;
use crate::base::{Error, Result};
use crate::media::{Container, HeaderChanges};
use crate::video::bitstream::{PacketInfo, inspector_with};

impl Track {
    /// For a track that has not served a read yet. `by_windows` says that reads by time do without it.
    pub(in crate::video) fn audit(&self, container: &Container, by_windows: bool) -> Result<()> {
        if by_windows {
            // Windows are not used if the first packet carries headers and their own entry does not.
            if self.inspect(container, self.start())?.has_headers {
                return Ok(());
            }
            let first = self.packets.extras(self.start(), true).headers;
            return self.audit_headers(container, &self.packets.state.headers, Some(first));
        }
        if !self.is_taken_on_trust() {
            return Ok(());
        }
        let survey = self.survey_all(container)?;
        if let Some(packet) = survey.hidden {
            return Err(misleads(&format!("packet {packet} holds no picture")));
        }
        self.audit_headers(container, &survey.headers, None)
    }

    /// At each entry, compares the true `changes` with the headers that are `assumed` everywhere, or
    /// else with those that this track gives.
    fn audit_headers(
        &self,
        container: &Container,
        changes: &HeaderChanges,
        assumed: Option<&[u8]>,
    ) -> Result<()> {
        let parameter_sets = |headers: &[u8]| inspector_with(container, headers).parameter_sets();
        for entry in self.entries.iter().map(|entry| *entry as usize) {
            let Some((changed, headers)) = changes.range(..=entry).next_back() else { continue };
            let is_right = || {
                let assumed = assumed.unwrap_or(self.packets.extras(entry, true).headers);
                assumed == headers || parameter_sets(assumed) == parameter_sets(headers)
            };
            if is_right() {
                continue;
            }
            let info = self.inspect(container, entry)?;
            self.settle_headers(container, entry, &info)?;
            if !info.has_headers && !is_right() {
                return Err(misleads(&format!(
                    "the codec's headers change at packet {changed}, and the key frame at packet \
                     {entry} does not repeat them"
                )));
            }
        }
        Ok(())
    }

    fn inspect(&self, container: &Container, packet: usize) -> Result<PacketInfo> {
        container.cancel.check()?;
        let data = self.packets.fetch(container, packet..packet + 1)?.swap_remove(0);
        Ok(inspector_with(container, self.packets.extras(packet, true).headers).inspect(&data))
    }
}

fn misleads(why: &str) -> Error {
    Error::corrupt(format!(
        "a reader that does not begin at the start would get wrong frames, since {why}, and the \
         container does not say so; encode the video again"
    ))
}

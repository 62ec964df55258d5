//! How a [`VideoReader`] has an engine fill an output, and what it does with the verdict.
//!
//! An index that decoding refutes is rebuilt by decoding the whole stream, and the batch is tried
//! again. That happens at most once, since a rebuilt index is never refuted. A stored index is
//! also refuted by a packet that is not the one which it describes.

use std::ops::Range;
use std::sync::Arc;

use super::VideoReader;
use crate::base::{Result, cores, lock};
use crate::video::OutputSpec;
use crate::video::decode::{self, AccessPattern, DecodeEngine, DecodeRequest, Target, Verdict};
use crate::video::index::Track;

/// One clip of a video: its frames, what they show, and where they go.
pub(crate) struct ClipTarget<'a> {
    pub(crate) frames: &'a [usize],
    pub(crate) spec: OutputSpec,
    /// Room for just these frames, aligned for their values. If it is empty, nothing is converted.
    pub(crate) out: &'a mut [u8],
}

impl VideoReader {
    /// [`decode_clips`](Self::decode_clips) for one clip.
    pub(crate) fn decode_into(
        &mut self,
        engine: &mut DecodeEngine,
        frames: &[usize],
        spec: &OutputSpec,
        access: AccessPattern,
        out: &mut [u8],
    ) -> Result<()> {
        self.decode_clips(engine, &mut [ClipTarget { frames, spec: *spec, out }], access)
    }

    /// Fills many clips from one pass, in which each distinct frame is decoded once.
    ///
    /// Afterwards [`source_size`](Self::source_size) may have changed, if the container was wrong.
    pub(crate) fn decode_clips(
        &mut self,
        engine: &mut DecodeEngine,
        clips: &mut [ClipTarget<'_>],
        access: AccessPattern,
    ) -> Result<()> {
        let Some(&latest) = clips.iter().flat_map(|clip| clip.frames).max() else { return Ok(()) };
        loop {
            let preloaded = std::mem::take(&mut self.preloaded);
            let (track, span) = self.span()?;
            if latest >= span.len() {
                return Err(self.out_of_range(latest, span.len()));
            }
            let shown = |frame| if self.options.lenient { track.stand_in(frame) } else { frame };
            let mut wanted = Vec::new();
            for ClipTarget { frames, spec, out } in clips.iter_mut() {
                spec.tone_map = self.options.tone_map;
                let mut slots = spec.slots(out).into_iter();
                wanted.extend(frames.iter().map(|frame| (shown(span.start + frame), slots.next())));
            }
            let mut targets = Target::sorted(wanted);
            let request = self.request(track, span.start, access);
            let verdict = match engine.decode(&request, &mut targets, preloaded) {
                Err(error) if track.is_refuted_by(&error) => Ok(Verdict::Refuted),
                verdict => verdict,
            };
            match verdict.map_err(|error| self.locate_error(error))? {
                Verdict::Confirmed => break,
                Verdict::OtherSize => {
                    // From now on the first picture gives the size, in place of the container.
                    self.first_picture()?;
                    break;
                }
                Verdict::Refuted => self.rebuild_index()?,
            }
        }
        self.previous_frame = Some(latest);
        Ok(())
    }

    /// As [`decode_into`](Self::decode_into), for a caller that brings no engine.
    pub(super) fn decode_on_own_engine(
        &mut self,
        frames: &[usize],
        spec: &OutputSpec,
        access: AccessPattern,
        out: &mut [u8],
    ) -> Result<()> {
        // The engine leaves the reader for the call, which needs both as `&mut`.
        let mut engine = std::mem::take(&mut *lock(&self.engine));
        let outcome = self.decode_into(&mut engine, frames, spec, access, out);
        *lock(&self.engine) = engine;
        outcome
    }

    pub(super) fn request<'a>(
        &'a self,
        track: &'a Arc<Track>,
        first_frame: usize,
        access: AccessPattern,
    ) -> DecodeRequest<'a> {
        let threads = self.threads();
        let container = &self.container;
        let cancel = self.options.context.cancel();
        let conceals = self.options.lenient;
        DecodeRequest { container, track, access, threads, first_frame, conceals, cancel }
    }

    pub(super) fn threads(&self) -> usize {
        match self.options.threads {
            None => 1,
            Some(0) => cores(),
            Some(threads) => threads,
        }
    }

    fn rebuild_index(&mut self) -> Result<()> {
        let track = self.findings.rebuilt_index(&self.container, self.options.context.cancel());
        self.track = track.map_err(|error| self.locate_error(error))?.into();
        Ok(())
    }

    /// Takes the index that a dataset would keep, if that is not the one which it has.
    pub(in crate::video) fn scan_if_misled(&mut self) -> Result<()> {
        let scanned = self.track()?.scan_if_misleading(&self.container);
        if let Some(track) = scanned.map_err(|error| self.locate_error(error))? {
            self.track = Arc::new(track).into();
        }
        Ok(())
    }

    /// Whether a read has to start over, because the index was rebuilt since `earlier` was taken.
    ///
    /// A failure that is not the data's stands, since the new index is no cure for it.
    pub(super) fn is_outdated<T>(&self, earlier: &Arc<Track>, outcome: &Result<T>) -> bool {
        if matches!(outcome, Err(error) if !error.is_about_the_data()) {
            return false;
        }
        matches!(self.track.get(), Some(track) if !Arc::ptr_eq(track, earlier))
    }

    /// Fails if a reader that has just opened the file would get frames wrong. This one must be as
    /// fresh, or share its findings with one that was.
    pub(in crate::video) fn audit(&self) -> Result<()> {
        if let Some(outcome) = self.findings.audit.get() {
            return outcome.clone();
        }
        let by_windows = self.track.get().is_none();
        match self
            .track()?
            .audit(&self.container, by_windows)
            .map_err(|error| self.locate_error(error))
        {
            Err(error) if !error.is_about_the_data() => Err(error),
            outcome => self.findings.audit.get_or_init(|| outcome).clone(),
        }
    }

    /// Decodes frames to see that they can be. Those that a rebuilt index lacks are left out.
    pub(in crate::video) fn decode_only(&mut self, frames: Range<usize>) -> Result<()> {
        let spec = OutputSpec::whole(self.source_size()?, self.options.pixel_format);
        let track = self.track()?.clone();
        let numbers = Vec::from_iter(frames.clone());
        let outcome =
            self.decode_on_own_engine(&numbers, &spec, AccessPattern::Sequential, &mut []);
        if outcome.is_err() && self.is_outdated(&track, &outcome) {
            return self.decode_only(frames.start..frames.end.min(self.len()?));
        }
        outcome
    }

    /// Fetches the packets for the next batch, so that decoding it waits for no network or demuxer.
    pub(crate) fn preload(&mut self, frames: &[usize]) -> Result<()> {
        let (track, span) = self.span()?;
        let present = frames.iter().filter(|frame| **frame < span.len());
        let mut in_track: Vec<usize> = present.map(|frame| span.start + frame).collect();
        in_track.sort_unstable();
        self.preloaded = match decode::preload(&self.container, track, &in_track) {
            // Decoding meets the same packets, and rebuilds the index.
            Err(error) if track.is_refuted_by(&error) => Default::default(),
            preloaded => preloaded?,
        };
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::media::Size;
    use crate::video::{ClipLayout, PixelFormat};

    #[test]
    fn clips_from_one_pass_equal_those_that_are_decoded_alone() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/data/clips/pattern/bars.mp4");
        let (mut video, mut engine) = (VideoReader::open(path).unwrap(), DecodeEngine::default());
        let plain = OutputSpec::whole(Size { width: 16, height: 9 }, PixelFormat::Rgb24);
        let planar = OutputSpec { layout: ClipLayout::Ncthw, flip: true, ..plain };
        let clips: [(&[usize], _); 4] =
            [(&[30, 2, 30], plain), (&[2, 30, 71, 71], planar), (&[], plain), (&[71, 5], planar)];
        let mut outputs = clips.map(|(frames, _)| vec![0; frames.len() * 16 * 9 * 3]);
        let mut targets = Vec::new();
        for ((frames, spec), out) in clips.into_iter().zip(&mut outputs) {
            targets.push(ClipTarget { frames, spec, out });
        }
        video.decode_clips(&mut engine, &mut targets, AccessPattern::Once).unwrap();
        for ((frames, spec), together) in clips.into_iter().zip(outputs) {
            let mut alone = vec![1; together.len()];
            video.decode_into(&mut engine, frames, &spec, AccessPattern::Once, &mut alone).unwrap();
            assert_eq!(together, alone);
        }
    }
}

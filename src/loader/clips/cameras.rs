//! One row's clip from each of its cameras, ready to be decoded.
//!
//! The first camera leads: its frames are sampled, or given by a pair. Every other camera follows,
//! and takes the frames that it shows at the same times. Those times count from the start of each
//! camera's own segment, so the videos may differ in frame rate and in where the row begins. In a
//! column of lists there is one camera, and each video of a row is sampled by itself.
//!
//! Decoding a clip may refute the index that it was sampled from. The row is then sampled again,
//! from the readers of its earlier clips, one of which now has the rebuilt index.

use super::ClipData;
use super::frames::Segment;
use super::open_videos::{OpenVideo, OpenVideos};
use crate::base::{Error, Result};
use crate::loader::data::DecodedClip;
use crate::loader::epoch::ClipSeeds;
use crate::loader::pixels::ClipPixels;
use crate::loader::settings::Settings;

pub(super) const LEAD_CAMERA: usize = 0;

/// One camera's clip of one sample.
pub(super) struct CameraClip {
    /// It holds the fetched packets until they are decoded.
    pub(super) video: OpenVideo,
    /// The index of each frame in the whole video, padding included.
    pub(super) frames: Vec<usize>,
    timestamps: Vec<f64>,
    /// The number of frames before the padding.
    unpadded_len: usize,
    is_preloaded: bool,
    /// The time in the whole video at which the row's segment begins.
    start_seconds: f64,
    /// The frame after the segment's last.
    pub(super) segment_end: usize,
    /// Whether the index that the frames were chosen from was made by decoding.
    pub(super) has_final_index: bool,
}

impl CameraClip {
    /// Pads `frames` to `len` by repeating the last.
    fn new(segment: Segment, mut frames: Vec<usize>, len: usize) -> Result<Self> {
        let Segment { video, span, start_seconds } = segment;
        let unpadded_len = frames.len();
        // A camera that has ended before the clip's first time has no frames, and shows its last.
        let padding = frames.last().copied().unwrap_or(span.end - 1);
        frames.resize(len, padding);
        let timestamps =
            frames.iter().map(|frame| video.reader.time_of(*frame)).collect::<Result<_>>()?;
        let has_final_index = video.reader.is_indexed_by_decoding();
        Ok(Self {
            video,
            frames,
            timestamps,
            unpadded_len,
            is_preloaded: false,
            start_seconds,
            segment_end: span.end,
            has_final_index,
        })
    }

    /// Fetches the clip's packets, unless that has been done.
    pub(super) fn preload(&mut self) -> Result<()> {
        if !self.is_preloaded {
            self.video.preload(&self.frames)?;
            self.is_preloaded = true;
        }
        Ok(())
    }

    /// Whether decoding has rebuilt the index since the frames were chosen.
    pub(super) fn is_outdated(&self) -> bool {
        !self.has_final_index && self.video.reader.is_indexed_by_decoding()
    }

    pub(super) fn finish(self, pixels: ClipPixels) -> DecodedClip {
        let mask = (0..self.frames.len()).map(|frame| frame < self.unpadded_len).collect();
        DecodedClip { pixels, frames: self.frames, timestamps: self.timestamps, mask }
    }

    /// The time of each frame but the padding, in seconds from the start of the segment.
    fn times_in_segment(&self) -> Vec<f64> {
        self.timestamps[..self.unpadded_len].iter().map(|time| time - self.start_seconds).collect()
    }
}

/// The cameras of one row.
pub(super) struct RowCameras<'a> {
    pub(super) data: &'a ClipData,
    pub(super) settings: &'a Settings,
    pub(super) videos: &'a OpenVideos,
    pub(super) row: usize,
    /// Earlier clips of the row, whose readers serve again, or else none.
    pub(super) earlier: &'a [CameraClip],
}

impl RowCameras<'_> {
    /// A clip for each of the row's videos. `given_frames` are those of a pair.
    pub(super) fn sample_clips(
        &self,
        given_frames: Option<&[usize]>,
        seeds: ClipSeeds,
    ) -> Result<Vec<CameraClip>> {
        let Some(lead) = self.settings.cameras.first() else { return Ok(Vec::new()) };
        let mut leading = 1;
        if self.settings.is_ragged() {
            let count = self.data.dataset.file_count(self.row, lead.column_name());
            leading = count.map_err(|error| self.locate_error(error, LEAD_CAMERA))?;
        }
        let mut clips = Vec::new();
        for video in 0..leading {
            let clip = self.sample_video(video, given_frames, seeds);
            clips.push(clip.map_err(|error| self.locate_error(error, video))?);
        }
        let Some(lead) = clips.first() else { return Ok(clips) };
        let (times, len) = (lead.times_in_segment(), lead.frames.len());
        for camera in LEAD_CAMERA + 1..self.settings.cameras.len() {
            let clip = self.follow_camera(camera, &times, len);
            clips.push(clip.map_err(|error| self.locate_error(error, camera))?);
        }
        Ok(clips)
    }

    fn sample_video(
        &self,
        video: usize,
        given_frames: Option<&[usize]>,
        seeds: ClipSeeds,
    ) -> Result<CameraClip> {
        let settings = self.settings;
        let segment = self.open_segment(video)?;
        let frames = match given_frames {
            Some(indices) => segment.frames_at_indices(indices)?,
            None => segment.sample_frames(settings, seeds)?,
        };
        let len = if settings.max_frames.is_some() { frames.len() } else { settings.frames };
        CameraClip::new(segment, frames, len)
    }

    fn follow_camera(&self, camera: usize, times: &[f64], len: usize) -> Result<CameraClip> {
        let segment = self.open_segment(camera)?;
        let frames = segment.frames_at_times(times)?;
        CameraClip::new(segment, frames, len)
    }

    fn open_segment(&self, video: usize) -> Result<Segment> {
        let ClipData { dataset, has_lists, .. } = self.data;
        let camera = &self.settings.cameras[self.data.camera_of(video)];
        let opened = match self.earlier.get(video) {
            Some(clip) => clip.video.clone(),
            None => self.videos.open(dataset, self.row, camera, has_lists.then_some(video))?,
        };
        Segment::of_row(opened, dataset, self.row, camera)
    }

    fn locate_error(&self, error: Error, video: usize) -> Error {
        self.data.locate_error(error, self.row, video)
    }
}

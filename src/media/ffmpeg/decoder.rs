//! libavcodec's decoders of pictures.
//!
//! Each packet is sent with a tag in place of its time, and its picture comes back with that tag. So
//! the caller always knows which packet a picture came from, whatever the container's times say.

use std::ffi::c_int;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ffmpeg_next::ffi;
use ffmpeg_next::packet::Mut as _;

use super::log::{OUR_LEVEL_OFFSET, quiet};
use super::memory::{get_buffer, get_unpooled_buffer};
use super::parameters::CodecParameters;
use super::picture::Picture;
use super::{avcodec_major, check, out_of_memory, ratio};
use crate::base::{Error, Limit, Limits, Result};
use crate::media::codec::Codec;
use crate::media::ffv1::has_slice_checksums;
use crate::media::low_delay::announce_b_pictures;
use crate::media::tags::StatedTags;

/// FFmpeg's frame threads stop helping here.
const MAX_THREADS: usize = 16;
/// H.264 holds back at most this many pictures.
const MAX_REORDERING: u32 = 16;

/// What goes to a decoder along with a packet's own bytes.
#[derive(Clone, Copy)]
pub(crate) struct PacketExtras<'a> {
    /// Codec headers to send before the packet, if any.
    pub(crate) headers: &'a [u8],
    pub(crate) palette: Option<&'a [u8]>,
    /// Without it, PNG and some screen codecs take a whole picture for a difference.
    pub(crate) is_key: bool,
}

pub(crate) struct Decoder {
    context: NonNull<ffi::AVCodecContext>,
    /// Set from the log, on whichever thread decodes, or by a failed checksum.
    concealed: Arc<AtomicBool>,
    parameters: CodecParameters,
    /// Whether the packets are FFV1 slices that each end in a CRC.
    has_checksums: bool,
    /// Whether the stream is MPEG-2 or MPEG-4 with B pictures, whatever its headers say.
    has_b_pictures: bool,
    /// Once it is drained, how many pictures it can still hold, if that is known.
    held_pictures: Option<c_int>,
    threads: usize,
    /// The id of the process in which its threads run, if it has any.
    process: u32,
}

// SAFETY: the context is owned, and used only through `&mut self`.
unsafe impl Send for Decoder {}

impl Decoder {
    pub(crate) fn open(
        parameters: &CodecParameters,
        threads: usize,
        limits: &Limits,
    ) -> Result<Self> {
        // SAFETY: the codec is static, and the new context is owned by `decoder` from its start.
        quiet(|| unsafe {
            let Some(codec) = ffi::avcodec_find_decoder(parameters.raw().codec_id).as_ref() else {
                let name = parameters.codec_name();
                return Err(Error::unsupported(format!("this FFmpeg cannot decode {name}")));
            };
            let mut decoder = Self {
                parameters: CodecParameters::copy(parameters.raw())?,
                context: NonNull::new(ffi::avcodec_alloc_context3(codec))
                    .ok_or_else(out_of_memory)?,
                concealed: Arc::default(),
                has_checksums: parameters.codec() == Codec::Ffv1
                    && has_slice_checksums(parameters.extradata()),
                has_b_pictures: false,
                held_pictures: None,
                threads,
                process: if threads > 1 { std::process::id() } else { 0 },
            };
            let context = decoder.context.as_ptr();
            check(ffi::avcodec_parameters_to_context(context, parameters.raw()))?;
            decoder.configure(limits);
            check(ffi::avcodec_open2(context, codec, ptr::null_mut()))
                .map_err(|error| error.during("the video's codec header is damaged"))?;
            Ok(decoder)
        })
    }

    /// Sets the options that must be set before the context is opened.
    fn configure(&mut self, limits: &Limits) {
        use ffi::AVCodecID::{AV_CODEC_ID_HEVC, AV_CODEC_ID_MJPEG};
        // SAFETY: the context is owned, and no thread uses it yet.
        let context = unsafe { self.context.as_mut() };
        context.opaque = Arc::as_ptr(&self.concealed).cast_mut().cast();
        context.log_level_offset = OUR_LEVEL_OFFSET;
        context.thread_count = self.threads.min(MAX_THREADS) as c_int;
        context.flags |= ffi::AV_CODEC_FLAG_UNALIGNED as c_int;
        match self.parameters.codec() {
            Codec::H264 | Codec::Hevc | Codec::Vp9 if self.threads == 1 => {
                context.get_buffer2 = Some(get_buffer);
            }
            codec => use_unpooled_memory(context, codec),
        }
        // Decoders compare their padded size with this; pictures are held to the limit itself.
        context.max_pixels =
            limits.get(Limit::FramePixels).saturating_mul(2).clamp(1 << 16, 1 << 31) as i64 - 1;
        // Only these two hide damage unless they are strict. Others say so in the log, and strictness
        // makes H.264 reject open GOPs, and MPEG-4 on several threads abort the process.
        if matches!(self.parameters.raw().codec_id, AV_CODEC_ID_HEVC | AV_CODEC_ID_MJPEG) {
            context.err_recognition |= ffi::AV_EF_EXPLODE;
        }
    }

    /// Makes a new decoder on one thread go on past damage, and make up what is missing.
    pub(crate) fn tolerate_damage(&mut self) {
        // SAFETY: the context is open and idle, and has no threads.
        let context = unsafe { self.context.as_mut() };
        context.err_recognition &= !ffi::AV_EF_EXPLODE;
        // What is not decoded keeps what its memory held, and ours has held other videos.
        use_unpooled_memory(context, self.parameters.codec());
    }

    /// Whether it is as good as one opened with these arguments.
    pub(crate) fn serves(&self, parameters: &CodecParameters, threads: usize) -> bool {
        self.threads == threads && self.parameters.same_as(parameters) && !self.is_orphan()
    }

    /// Whether its threads stayed behind in the process that this one was forked from.
    pub(crate) fn is_orphan(&self) -> bool {
        self.threads > 1 && self.process != std::process::id()
    }

    /// Tells H.264 how far pictures are reordered, which it would learn by dropping one.
    ///
    /// Without a depth it goes by the stream's headers, and gives only the pictures that a player
    /// shows. With one it gives them all: FFmpeg 5 would hold back good ones when it is drained
    /// soon after an open GOP's entry.
    pub(crate) fn expect_reordering(&mut self, depth: Option<u32>) {
        if self.parameters.codec() != Codec::H264 {
            return;
        }
        // SAFETY: the context is open and idle.
        let context = unsafe { self.context.as_mut() };
        let all_pictures = ffi::AV_CODEC_FLAG_OUTPUT_CORRUPT as c_int;
        if let Some(depth) = depth {
            context.has_b_frames = depth.min(MAX_REORDERING) as c_int;
            context.strict_std_compliance = ffi::FF_COMPLIANCE_NORMAL;
            context.flags |= all_pictures;
        } else {
            context.has_b_frames = 0;
            context.strict_std_compliance = ffi::FF_COMPLIANCE_STRICT;
            context.flags &= !all_pictures;
        }
    }

    /// Tells MPEG-2 and MPEG-4 that B pictures come, since they believe headers that deny it.
    pub(crate) fn expect_b_pictures(&mut self, has_b_pictures: bool) {
        self.has_b_pictures =
            has_b_pictures && matches!(self.parameters.codec(), Codec::Mpeg2 | Codec::Mpeg4);
    }

    /// Sends a packet, after its headers unless it starts with them. Its picture comes back with `tag`.
    pub(crate) fn send(&mut self, data: &[u8], extras: PacketExtras, tag: i64) -> Result<()> {
        let PacketExtras { headers, palette, is_key } = extras;
        let headers = if data.starts_with(headers) { &[] } else { headers };
        let size = headers.len() + data.len();
        if !(1..1 << 30).contains(&size) {
            return Err(Error::corrupt(format!("a packet has {size} bytes")));
        }
        // A whole slice leaves no remainder, and so neither does a packet of whole slices.
        if self.has_checksums && crc_remainder(data) != 0 {
            self.concealed.store(true, Ordering::SeqCst);
        }
        let mut packet = ffmpeg_next::Packet::empty();
        // SAFETY: each copy goes into a buffer that was just made for its length.
        quiet(|| unsafe {
            let raw = &mut *packet.as_mut_ptr();
            check(ffi::av_new_packet(raw, size as c_int)).map_err(|_| out_of_memory())?;
            raw.data.copy_from(headers.as_ptr(), headers.len());
            raw.data.add(headers.len()).copy_from(data.as_ptr(), data.len());
            if self.has_b_pictures {
                let copy = std::slice::from_raw_parts_mut(raw.data, size);
                announce_b_pictures(self.parameters.codec(), copy);
            }
            raw.pts = tag;
            raw.flags = if is_key { ffi::AV_PKT_FLAG_KEY } else { 0 };
            if let Some(palette) = palette {
                let kind = ffi::AVPacketSideDataType::AV_PKT_DATA_PALETTE;
                let target = ffi::av_packet_new_side_data(raw, kind, palette.len() as _);
                if target.is_null() {
                    return Err(out_of_memory());
                }
                target.copy_from(palette.as_ptr(), palette.len());
            }
            check(ffi::avcodec_send_packet(self.context.as_ptr(), raw))
        })
    }

    /// Makes the decoder give up the pictures that it holds. It needs [`reset`](Self::reset) afterwards.
    ///
    /// All the pictures that were ready must have been received.
    pub(crate) fn drain(&mut self) -> Result<()> {
        // After an MPEG-4 packet that codes no picture, newer FFmpegs would repeat the one before.
        if self.parameters.codec() == Codec::Mpeg4 && self.threads == 1 {
            // SAFETY: the context is open.
            self.held_pictures = Some(unsafe { self.context.as_ref().has_b_frames });
        }
        // SAFETY: the context is open.
        check(quiet(|| unsafe { ffi::avcodec_send_packet(self.context.as_ptr(), ptr::null()) }))
    }

    /// The next picture, or `None` if the decoder needs a packet or has been drained.
    pub(crate) fn receive(&mut self) -> Result<Option<Picture>> {
        match &mut self.held_pictures {
            Some(0) => return Ok(None),
            Some(count) => *count -= 1,
            None => {}
        }
        let mut frame = ffmpeg_next::frame::Video::empty();
        // SAFETY: the context is open, and the frame is checked to exist.
        let code = quiet(|| unsafe {
            let frame = frame.as_mut_ptr().as_mut().ok_or_else(out_of_memory)?;
            Ok::<_, Error>(ffi::avcodec_receive_frame(self.context.as_ptr(), frame))
        })?;
        if code == ffi::AVERROR_EOF || code == ffi::AVERROR(ffmpeg_next::error::EAGAIN) {
            return Ok(None);
        }
        check(code)?;
        Picture::new(frame).map(Some)
    }

    /// Forgets all packets and pictures, so that decoding can begin anywhere.
    pub(crate) fn reset(&mut self) {
        // SAFETY: the context is open.
        quiet(|| unsafe { ffi::avcodec_flush_buffers(self.context.as_ptr()) });
        self.take_concealed();
        self.held_pictures = None;
        // H.264 would keep one video's colour tags for the next, if that has none.
        if self.parameters.codec() == Codec::H264 {
            // SAFETY: the context is open and idle.
            let (context, stated) = (unsafe { self.context.as_mut() }, self.parameters.raw());
            context.colorspace = stated.color_space;
            context.color_range = stated.color_range;
            context.color_trc = stated.color_trc;
            context.color_primaries = stated.color_primaries;
        }
    }

    /// The tags of a decoder that reads the container's headers as it opens, as HEVC's does. `None`
    /// if those did not describe the pictures.
    pub(crate) fn tags(&self) -> Option<StatedTags> {
        let context = self.context.as_ptr();
        // SAFETY: the context is open. Its enums are read as numbers, since a file may hold any.
        let (format, transfer, shape) = unsafe {
            let format = (&raw const (*context).pix_fmt).cast::<c_int>().read();
            let transfer = (&raw const (*context).color_trc).cast::<u32>().read();
            (format, transfer, (*context).sample_aspect_ratio)
        };
        let has_headers = format >= 0 && !self.parameters.extradata().is_empty();
        has_headers.then(|| StatedTags {
            sample_aspect_ratio: ratio(shape),
            transfer_characteristics: Some(transfer),
        })
    }

    /// Whether the decoder has made up pixels since this was last asked.
    pub(crate) fn take_concealed(&mut self) -> bool {
        self.concealed.swap(false, Ordering::SeqCst)
    }

    /// The rate that the bitstream states, once a picture has been decoded.
    pub(crate) fn frame_rate(&self) -> Option<f64> {
        // SAFETY: the context is open.
        ratio(unsafe { self.context.as_ref().framerate })
    }
}

fn use_unpooled_memory(context: &mut ffi::AVCodecContext, codec: Codec) {
    const AVCODEC_OF_FFMPEG_5: u32 = 59;
    let holds_pictures = matches!(codec, Codec::H264 | Codec::Hevc | Codec::Mpeg2 | Codec::Mpeg4);
    // FFmpeg 5 leaves their tags alone, and would hand each call from a frame thread to the main one.
    context.get_buffer2 = if holds_pictures && avcodec_major() > AVCODEC_OF_FFMPEG_5 {
        Some(get_unpooled_buffer)
    } else {
        Some(ffi::avcodec_default_get_buffer2)
    };
}

fn crc_remainder(data: &[u8]) -> u32 {
    // SAFETY: the table is static, and the length is that of `data`.
    unsafe {
        let table = ffi::av_crc_get_table(ffi::AVCRCId::AV_CRC_32_IEEE);
        ffi::av_crc(table, 0, data.as_ptr(), data.len())
    }
}

impl Drop for Decoder {
    fn drop(&mut self) {
        // Freeing an orphan would wait for threads that do not exist here.
        if !self.is_orphan() {
            // SAFETY: owned, and not used again. The flag in `opaque` is dropped after this.
            quiet(|| unsafe { ffi::avcodec_free_context(&mut self.context.as_ptr()) });
        }
    }
}

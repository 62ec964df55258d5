//! What to ask of each encoder.

use crate::base::{Error, Result};
use crate::media::{EncoderSettings, Size, encoder_names};
use crate::video::EncodeOptions;

const DEFAULT_KEY_FRAME_INTERVAL: u32 = 30;

struct Known {
    encoder: &'static str,
    container: &'static str,
    /// Its constant rate factor: a default that is hard to tell from the source, and the worst.
    factor: Option<(u32, u32)>,
    options: &'static [(&'static str, &'static str)],
}

const fn known(
    encoder: &'static str,
    container: &'static str,
    factor: Option<(u32, u32)>,
    options: &'static [(&'static str, &'static str)],
) -> Known {
    Known { encoder, container, factor, options }
}

/// In order of preference. Their output is known to read back frame for frame.
const ENCODERS: [Known; 10] = [
    known("libx264", "mp4", Some((18, 51)), &[("preset", "faster")]),
    known(
        "libx265",
        "mp4",
        Some((20, 51)),
        &[("preset", "faster"), ("x265-params", "log-level=none")],
    ),
    known("libvpx-vp9", "mp4", Some((24, 63)), &[("b", "0"), ("cpu-used", "4")]),
    known("libvpx", "webm", Some((10, 63)), &[("b", "1G"), ("cpu-used", "4")]),
    known("libaom-av1", "mp4", Some((24, 63)), &[("b", "0"), ("cpu-used", "8")]),
    known("libsvtav1", "mp4", Some((24, 63)), &[]),
    known("libopenh264", "mp4", None, &[]),
    known("mpeg4", "mp4", None, &[]),
    known("mjpeg", "mp4", None, &[]),
    known("ffv1", "matroska", None, &[]),
];

/// The encoder for these options, and the container that suits it.
pub(super) fn choose(options: &EncodeOptions) -> Result<(String, &'static str)> {
    let asked = options
        .codec
        .as_deref()
        .unwrap_or(if options.lossless { "ffv1" } else { "h264" })
        .to_ascii_lowercase();
    if options.lossless && (asked != "ffv1" || options.quality.is_some()) {
        return Err(Error::invalid(
            "lossless video is always ffv1; leave out the codec and the quality",
        ));
    }
    let asked = if asked == "h265" { "hevc" } else { &asked };
    let present = encoder_names();
    let usable = ENCODERS.iter().filter_map(|known| {
        Some((known, &present.iter().find(|(name, _)| name == known.encoder)?.1))
    });
    let Some((known, _)) =
        usable.clone().find(|(known, codec)| known.encoder == asked || *codec == asked)
    else {
        let names: Vec<_> =
            usable.map(|(known, codec)| format!("{codec} ({})", known.encoder)).collect();
        return Err(Error::unsupported(format!(
            "there is no encoder for {asked:?}; this FFmpeg has {}",
            names.join(", ")
        )));
    };
    let worst = known.factor.map_or(31, |(_, worst)| worst);
    if let Some(quality) = options.quality.filter(|quality| *quality > worst) {
        return Err(Error::invalid(format!(
            "the quality of {} runs up to {worst}, not {quality}",
            known.encoder
        )));
    }
    if options.key_frame_interval == Some(0) {
        return Err(Error::invalid("the key frame interval must be at least 1"));
    }
    Ok((known.encoder.to_owned(), known.container))
}

/// Ticks in a second and in a frame. MPEG-4 part 2 cannot count past 65535 a second.
pub(super) fn clock(frame_rate: f64) -> (u32, i64) {
    let ticks = |step: &i64| frame_rate * *step as f64;
    let error = |step: &i64| ((ticks(step).round() / ticks(step) - 1.0).abs() * 1e9) as u64;
    let step = (1..=1001).filter(|step| ticks(step) <= 65535.0).min_by_key(error).unwrap_or(1);
    (ticks(&step).round() as u32, step)
}

pub(super) fn settings(
    encoder: &str,
    options: &EncodeOptions,
    size: Size,
    ticks_per_second: u32,
    frame_rate: f64,
) -> EncoderSettings {
    let known = ENCODERS.iter().find(|known| known.encoder == encoder);
    let mut list: Vec<_> = known
        .iter()
        .flat_map(|known| known.options)
        .map(|(key, value)| (*key, (*value).to_owned()))
        .collect();
    // FFV1 gains next to nothing from longer runs, and every frame of one would have to be decoded.
    let interval = options.key_frame_interval.unwrap_or(if encoder == "ffv1" {
        1
    } else {
        DEFAULT_KEY_FRAME_INTERVAL
    });
    list.push(("g", interval.to_string()));
    match known.and_then(|known| known.factor) {
        Some((usual, _)) => list.push(("crf", options.quality.unwrap_or(usual).to_string())),
        None => list.extend(
            ["qmin", "qmax"].map(|key| (key, options.quality.unwrap_or(2).max(1).to_string())),
        ),
    }
    EncoderSettings {
        encoder: encoder.to_owned(),
        size,
        pixel_format: "",
        ticks_per_second,
        frame_rate,
        // Frames are taken for ordinary screen colours. MP4 stores the tags only if all are given.
        transfer: Some("bt709".into()),
        primaries: Some("bt709".into()),
        sample_aspect_ratio: 1.0,
        options: list,
    }
}

/// The formats to try, best first.
pub(super) fn pixel_formats(
    encoder: &str,
    options: &EncodeOptions,
    size: Size,
    channels: usize,
    sample_bytes: usize,
) -> Vec<&'static str> {
    if options.lossless || encoder == "ffv1" {
        return vec![[["gray", "bgr0"], ["gray16le", "gbrp16le"]][sample_bytes - 1][channels / 3]];
    }
    if encoder == "mjpeg" {
        return vec!["yuvj420p"];
    }
    // H.264 and HEVC cannot halve an odd side.
    let is_odd = size.width % 2 == 1 || size.height % 2 == 1;
    let formats = if is_odd && encoder.starts_with("libx26") {
        ["yuv444p10le", "yuv444p"]
    } else {
        ["yuv420p10le", "yuv420p"]
    };
    formats[2 - sample_bytes..].to_vec()
}

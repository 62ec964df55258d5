//! FFmpeg's log: kept off stderr, and searched for damage that no return code reports.
//!
//! The callback is the process's, and any library may replace it. So it is set again before every
//! call into FFmpeg, and messages from other users of FFmpeg pass on to its default.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use ffmpeg_next::ffi;

/// Marks our codec contexts, whose threads log too. It also mutes them if the callback is replaced.
pub(super) const OUR_LEVEL_OFFSET: c_int = 0x7265;

/// What decoders say when they carry on with made-up pixels.
const DAMAGE: [&[u8]; 7] = [
    b"concealing ",
    b"error while decoding MB",
    b"decode_slice_header error",
    b"Missing reference picture",
    b"reference picture missing",
    b"Could not find ref with POC",
    b"slice CRC mismatch",
];

/// What a demuxer's parser calls an error, though no data is lost.
const NO_LOSS: [&[u8]; 2] = [b"missing picture in access unit", b"low_delay flag set incorrectly"];

static VERBOSE: LazyLock<bool> = LazyLock::new(|| {
    let value = std::env::var_os("REELSET_FFMPEG_LOG").unwrap_or_default();
    !value.is_empty() && value != "0"
});

thread_local! {
    /// Set inside [`watch`].
    static WATCHED: Cell<Option<Complaints>> = const { Cell::new(None) };
}

/// What FFmpeg logged during some calls.
#[derive(Clone, Copy, Default)]
pub(super) struct Complaints {
    pub(super) error: bool,
    /// A transport stream's continuity counter skipped, which sloppy muxers cause as well as losses.
    pub(super) skipped_count: bool,
}

/// A `va_list` has another type on each platform, but is passed as one pointer on all of them.
type Callback = unsafe extern "C" fn(*mut c_void, c_int, *const c_char, *mut c_void);

/// Runs calls into FFmpeg with their messages muted. Also returns what they said.
pub(super) fn watch<T>(calls: impl FnOnce() -> T) -> (T, Complaints) {
    // SAFETY: see `Callback`.
    #[allow(clippy::missing_transmute_annotations)]
    unsafe {
        ffi::av_log_set_callback(Some(std::mem::transmute(callback as Callback)));
    }
    let outer = WATCHED.replace(Some(Complaints::default()));
    let result = calls();
    (result, WATCHED.replace(outer).unwrap_or_default())
}

/// Runs calls into FFmpeg with their messages muted.
pub(super) fn quiet<T>(calls: impl FnOnce() -> T) -> T {
    watch(calls).0
}

/// The object that is logging, if it is one of our codec contexts.
///
/// # Safety
/// `object` is what FFmpeg passes to a log callback.
unsafe fn our_codec(object: *mut c_void) -> Option<*mut ffi::AVCodecContext> {
    let context = object.cast::<ffi::AVCodecContext>();
    // SAFETY: a logging object starts with a pointer to its class, which tells a codec context.
    let is_ours = unsafe {
        !object.is_null()
            && *object.cast::<*const ffi::AVClass>() == ffi::avcodec_get_class()
            && (*context).log_level_offset == OUR_LEVEL_OFFSET
    };
    if is_ours { Some(context) } else { None }
}

unsafe extern "C" fn callback(
    object: *mut c_void,
    level: c_int,
    format: *const c_char,
    arguments: *mut c_void,
) {
    // SAFETY: this is the log callback.
    let codec = unsafe { our_codec(object) };
    let level = if level >= OUR_LEVEL_OFFSET { level - OUR_LEVEL_OFFSET } else { level };
    // SAFETY: `format` is a C string.
    let says = |start: &[u8]| unsafe { CStr::from_ptr(format) }.to_bytes().starts_with(start);
    if let Some(codec) = codec
        && level <= ffi::AV_LOG_INFO
    {
        // SAFETY: in our contexts `opaque` is null or a flag that outlives them.
        let concealed = unsafe { (*codec).opaque.cast::<AtomicBool>().as_ref() };
        if let Some(concealed) = concealed
            && DAMAGE.iter().any(|start| says(start))
        {
            concealed.store(true, Ordering::SeqCst);
        }
    }
    let watched = WATCHED.get();
    if let Some(mut complaints) = watched
        && level <= ffi::AV_LOG_DEBUG
    {
        complaints.error |= level <= ffi::AV_LOG_ERROR && !NO_LOSS.iter().any(|start| says(start));
        complaints.skipped_count |= says(b"Continuity check failed");
        WATCHED.set(Some(complaints));
    }
    let is_ours = watched.is_some() || codec.is_some();
    if !is_ours || *VERBOSE {
        // SAFETY: see `Callback`; the arguments are passed on untouched.
        unsafe {
            let default: Callback = std::mem::transmute(ffi::av_log_default_callback as *const ());
            default(object, level, format, arguments);
        }
    }
}

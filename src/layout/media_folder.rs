//! Which files of a folder count, by their names.
//!
//! A file is a video or sound by its extension. Hidden files, what operating systems and tools leave behind,
//! and the folder's own README and licence are the only files that are passed over in silence.

use super::paths::folder_and_file;
use crate::blob::has_extension;
use crate::feature::builtin;
use crate::metadata::DESCRIPTION;

const LITTER_FOLDERS: [&str; 4] = ["__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN"];

/// Whether a file is hidden or an operating system's litter, by any part of its relative name.
pub(crate) fn is_junk(name: &str) -> bool {
    let (folders, file) = folder_and_file(name);
    let is_hidden = |part: &str| part.starts_with('.') && part != "." && part != "..";
    let is_litter = |folder: &str| LITTER_FOLDERS.contains(&folder);
    folders.split('/').any(|folder| is_hidden(folder) || is_litter(folder))
        || is_hidden(file)
        || ["thumbs.db", "desktop.ini"].iter().any(|litter| file.eq_ignore_ascii_case(litter))
}

pub(crate) fn is_video_name(name: &str) -> bool {
    has_extension(name, builtin::VIDEO.extensions)
}

pub(crate) fn is_sound_name(name: &str) -> bool {
    has_extension(name, builtin::AUDIO.extensions)
}

/// Whether a file says something about its folder, as a README does, and so belongs in no row.
pub(super) fn describes_the_folder(name: &str) -> bool {
    let (_, file) = folder_and_file(name);
    let file = file.to_ascii_lowercase();
    let is_prose = ["readme", "license", "licence"].iter().any(|start| file.starts_with(start))
        && (!file.contains('.') || has_extension(&file, &["md", "txt", "rst"]));
    is_prose || [DESCRIPTION, "dataset_infos.json"].contains(&file.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn litter_is_junk() {
        for name in [".DS_Store", "a/._b.mp4", "__MACOSX/a.mp4", "a/Thumbs.db", ".git/a.mp4"] {
            assert!(is_junk(name), "{name}");
        }
        assert!(!is_junk("a/__b.mp4") && !is_junk("./a.mp4"));
    }
}

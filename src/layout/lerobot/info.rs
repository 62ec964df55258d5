//! `meta/info.json`: the version, the rate of steps, the cameras, and how files are named.
//!
//! Its totals and its codecs are often wrong, so nothing depends on them.

use serde_json::Value as Json;

use super::depth::DepthScale;
use super::episodes::VideoId;
use super::records::parse_json;
use crate::base::{Error, ErrorKind, Result};
use crate::media::Size;
use crate::metadata::NameTemplate;
use crate::shard::{path_in, read_small};
use crate::storage::{Context, Folder};

const INFO: &str = "meta/info.json";
const DEFAULT_CHUNKS_SIZE: u64 = 1000;

pub(crate) struct RobotInfo {
    /// The whole file.
    pub(crate) json: Json,
    /// As it is written, such as `v2.1`.
    pub(crate) version: String,
    /// Whether episodes share their files, as they do from v3.0 on.
    pub(crate) shares_files: bool,
    pub(crate) fps: f64,
    pub(crate) cameras: Vec<StepCamera>,
    /// In v2, how many episodes a folder holds.
    pub(super) chunks_size: usize,
    data_path: NameTemplate,
    /// `None` if no camera has videos.
    video_path: Option<NameTemplate>,
}

/// A feature that has a picture for each step.
#[derive(Clone, Debug)]
pub(crate) struct StepCamera {
    pub(crate) name: String,
    pub(crate) kind: CameraKind,
    /// As declared.
    pub(crate) size: Option<Size>,
    /// Its place among the cameras.
    pub(crate) number: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum CameraKind {
    Video,
    /// A video of distances.
    Depth(DepthScale),
    /// A column of image files.
    Image,
    /// A column of image files that hold distances, in the unit that they were recorded in.
    DepthImage,
}

impl StepCamera {
    /// Whether its pictures lie in video files, and not in the tables.
    pub(crate) fn is_video(&self) -> bool {
        matches!(self.kind, CameraKind::Video | CameraKind::Depth(_))
    }

    pub(crate) fn is_depth(&self) -> bool {
        matches!(self.kind, CameraKind::Depth(_) | CameraKind::DepthImage)
    }

    /// `None` for a feature that is no camera.
    fn parse(name: &str, feature: &Json, number: usize) -> Result<Option<Self>> {
        let details = feature.get("info").filter(|info| info.is_object());
        let details = details.unwrap_or(&feature["video_info"]);
        let is_depth = details["is_depth_map"] == true || details["video.is_depth_map"] == true;
        let kind = match feature["dtype"].as_str() {
            Some("video") if is_depth => {
                let scale = DepthScale::declared(details).map_err(|error| error.in_column(name))?;
                scale.map_or(CameraKind::Video, CameraKind::Depth)
            }
            Some("video") => CameraKind::Video,
            Some("image") if is_depth => CameraKind::DepthImage,
            Some("image") => CameraKind::Image,
            _ => return Ok(None),
        };
        Ok(Some(Self { name: name.to_owned(), kind, size: size_of_shape(feature), number }))
    }
}

/// The channels may be the first axis or the last.
fn size_of_shape(feature: &Json) -> Option<Size> {
    let shape: Vec<u32> = serde_json::from_value(feature["shape"].clone()).ok()?;
    let (height, width) = match shape[..] {
        [height, width] | [height, width, 1..=4] | [1..=4, height, width] => (height, width),
        _ => return None,
    };
    Some(Size { width, height })
}

impl RobotInfo {
    /// `None` unless the folder is a LeRobot dataset of v2.0 or later.
    pub(in crate::layout) fn find(root: &Folder, context: &Context) -> Result<Option<Self>> {
        let bytes = match read_small(root, INFO, context) {
            Ok(Some(bytes)) => bytes,
            Ok(None) => return Ok(None),
            // It is a folder, or anything else but a file.
            Err(error) if error.kind() == ErrorKind::Invalid => return Ok(None),
            // A plain web server may answer in any way for a file that the caller did not name.
            Err(error) if !root.can_list() && error.kind() != ErrorKind::Cancelled => {
                return Ok(None);
            }
            Err(error) => return Err(error),
        };
        // Other datasets may have a file of this name, and it need not even be JSON.
        if !String::from_utf8_lossy(&bytes).contains("\"codebase_version\"") {
            // A recording rewrites it after each episode, so an interruption can leave it empty.
            if bytes.trim_ascii().is_empty()
                && (root.try_open("meta/tasks.parquet")?.is_some()
                    || root.try_open("meta/tasks.jsonl")?.is_some())
            {
                let why = "the file is empty, and this LeRobot dataset cannot be read without it";
                return Err(Error::corrupt(why).in_file(path_in(root, INFO)));
            }
            return Ok(None);
        }
        parse_json(&bytes).and_then(Self::parse).map_err(|error| error.in_file(path_in(root, INFO)))
    }

    fn parse(json: Json) -> Result<Option<Self>> {
        let (Some(version), Some(features)) =
            (json["codebase_version"].as_str(), json["features"].as_object())
        else {
            return Ok(None);
        };
        let shares_files = match version.trim_start_matches('v').split('.').next() {
            Some("0" | "1") => return Ok(None),
            Some("2") => false,
            Some("3") => true,
            _ => {
                let why = format!("LeRobot {version} cannot be read; v2.0, v2.1 and v3.0 can");
                return Err(Error::unsupported(why));
            }
        };
        if let Some(format) = json["storage_format"].as_str().filter(|name| *name != "lerobot") {
            return Err(Error::unsupported(format!(
                "its storage_format is {format:?}; only LeRobot datasets of Parquet and video files \
                 can be read"
            )));
        }
        let Some(fps) = json["fps"].as_f64().filter(|fps| *fps > 0.0) else {
            return Err(Error::corrupt(format!(
                "its fps is {}, not a number above 0",
                json["fps"]
            )));
        };
        let mut cameras = Vec::new();
        for (name, feature) in features {
            cameras.extend(StepCamera::parse(name, feature, cameras.len())?);
        }
        let has_videos = cameras.iter().any(StepCamera::is_video);
        let chunks_size = json["chunks_size"].as_u64().filter(|size| *size > 0);
        Ok(Some(Self {
            version: version.to_owned(),
            shares_files,
            fps,
            cameras,
            chunks_size: chunks_size.unwrap_or(DEFAULT_CHUNKS_SIZE) as usize,
            data_path: template(&json, "data_path")?,
            video_path: if has_videos { Some(template(&json, "video_path")?) } else { None },
            json,
        }))
    }

    /// Whether a column is declared to have numbers of one shape in every step.
    pub(crate) fn declares_numbers(&self, column: &str) -> bool {
        let feature = &self.json["features"][column];
        let dtype = feature["dtype"].as_str().unwrap_or_default();
        let is_fixed = |axis: &Json| axis.as_u64().is_some_and(|len| len > 0);
        ["float", "int", "uint"].iter().any(|kind| dtype.starts_with(kind))
            && feature["shape"].as_array().is_some_and(|shape| shape.iter().all(is_fixed))
    }

    /// The name of a table of steps. In v2, `file` is the episode's number.
    pub(super) fn data_file(&self, chunk: usize, file: usize) -> String {
        file_name(&self.data_path, "", chunk, file).unwrap_or_default()
    }

    pub(crate) fn video_file(&self, id: VideoId) -> String {
        let camera = &self.cameras[id.camera].name;
        let name =
            self.video_path.as_ref().and_then(|path| file_name(path, camera, id.chunk, id.file));
        name.unwrap_or_default()
    }
}

/// A template whose fields [`file_name`] can fill.
fn template(info: &Json, key: &str) -> Result<NameTemplate> {
    match info[key].as_str().map(NameTemplate::parse) {
        Some(Ok(template)) if file_name(&template, "", 0, 0).is_some() => Ok(template),
        _ => Err(Error::corrupt(format!("its {key} is {}, which names no files", info[key]))),
    }
}

fn file_name(template: &NameTemplate, camera: &str, chunk: usize, file: usize) -> Option<String> {
    template.fill(|field| match field {
        "video_key" => Some(camera.to_owned()),
        "chunk_index" | "episode_chunk" => Some(chunk.to_string()),
        "file_index" | "episode_index" => Some(file.to_string()),
        _ => None,
    })
}

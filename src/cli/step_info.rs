//! What `info` says of a LeRobot dataset, besides its columns.

use serde_json::{Value as Json, json};

use super::terminal;
use crate::dataset::Steps;
use crate::layout::lerobot::{CameraKind, StepCamera};

fn kind_of(camera: &StepCamera) -> &'static str {
    match camera.kind {
        CameraKind::Video => "video",
        CameraKind::Depth(_) => "depth video",
        CameraKind::Image => "images",
        CameraKind::DepthImage => "depth images",
    }
}

pub(super) fn summary_json(steps: &Steps) -> Json {
    let cameras = steps.cameras().iter().map(|camera| {
        let (width, height) = camera.size.map(|size| (size.width, size.height)).unzip();
        json!({"name": camera.name, "kind": kind_of(camera), "width": width, "height": height})
    });
    json!({
        "version": steps.version(),
        "fps": steps.fps(),
        "episodes": steps.episodes().len(),
        "tasks": steps.tasks().len(),
        "cameras": Vec::from_iter(cameras),
    })
}

pub(super) fn summary_lines(steps: &Steps) -> Vec<String> {
    let mut lines = vec![format!(
        "LeRobot {}: {} and {}, at {} fps",
        steps.version(),
        terminal::count(steps.episodes().len(), "episode"),
        terminal::count(steps.tasks().len(), "task"),
        (steps.fps() * 1000.0).round() / 1000.0
    )];
    for camera in steps.cameras() {
        let size = camera.size.map(|size| format!(", {size}")).unwrap_or_default();
        lines.push(format!("  {}: {}{size}", camera.name, kind_of(camera)));
    }
    lines
}

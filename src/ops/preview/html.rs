//! A preview as HTML.
//!
//! The page is one file: its styles are inline, and its thumbnails are JPEGs in `data:` URLs. A
//! dataset's text is not trusted, so all of it passes through [`Escaped`].

use std::fmt::{self, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::item::{PreviewItem, Thumbnail};
use super::{Preview, PreviewContent, PreviewRow};
use crate::base::Result;
use crate::feature::Features;
use crate::format::image::encode_jpeg;

const STYLE: &str = include_str!("page.css");
/// A second guard, beside escaping: the page may load and run nothing.
const POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";

pub(super) fn page(preview: &Preview) -> Result<String> {
    let title = Escaped(&preview.title);
    let body = fragment(preview)?;
    Ok(format!(
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta name=\"color-scheme\" content=\"light dark\">\n\
         <title>{title}</title>\n</head>\n<body style=\"margin: 24px\">\n{body}</body>\n</html>\n"
    ))
}

/// The body of the page, with its styles.
pub(super) fn fragment(preview: &Preview) -> Result<String> {
    let (summary, body) = match &preview.content {
        PreviewContent::Video(video) => (video.note.clone(), thumbnails(video, "wrapped")?),
        PreviewContent::Table { features, total_rows, rows } => {
            let errors = match preview.errors().count() {
                0 => String::new(),
                1 => ", with 1 error".to_owned(),
                count => format!(", with {count} errors"),
            };
            (format!("{} of {total_rows} rows{errors}", rows.len()), table(features, rows)?)
        }
    };
    let heading = line("title", &preview.title) + &line("summary", &summary);
    // The last two classes keep a notebook from reading `$` in a caption as mathematics.
    Ok(format!(
        "<div class=\"reelset tex2jax_ignore mathjax_ignore\">\n<style>\n{STYLE}</style>\n\
         {heading}\n{body}\n</div>\n"
    ))
}

fn table(features: &Features, rows: &[PreviewRow]) -> Result<String> {
    let mut html = String::from("<table>\n<thead><tr><th>row</th>");
    for (name, feature) in features.iter() {
        html += &format!("<th>{}{}</th>", Escaped(name), line("note", &feature.to_string()));
    }
    html += "</tr></thead>\n<tbody>\n";
    for row in rows {
        html += &format!("<tr><th>{}</th>", row.index);
        for items in &row.columns {
            html += "<td>";
            for item in items {
                html += &item_block(item)?;
            }
            html += "</td>";
        }
        html += "</tr>\n";
    }
    Ok(html + "</tbody>\n</table>")
}

fn item_block(item: &PreviewItem) -> Result<String> {
    let mut html = thumbnails(item, "strip")?;
    html += &line("name", &item.name);
    html += &line("text", &item.text);
    html += &line("note", &item.note);
    if let Some(error) = &item.error {
        html += &line("error", &error.reason());
    }
    Ok(format!("<div class=\"item\">{html}</div>"))
}

fn thumbnails(item: &PreviewItem, class: &str) -> Result<String> {
    if item.thumbnails.is_empty() {
        return Ok(String::new());
    }
    let figures: String = item.thumbnails.iter().map(figure).collect::<Result<_>>()?;
    Ok(format!("<div class=\"{class}\">{figures}</div>"))
}

fn figure(thumbnail: &Thumbnail) -> Result<String> {
    let (height, width, _) = thumbnail.pixels.dim();
    let data = BASE64_STANDARD.encode(encode_jpeg(thumbnail.pixels.view())?);
    Ok(format!(
        "<div><img alt=\"thumbnail\" width=\"{width}\" height=\"{height}\" \
         src=\"data:image/jpeg;base64,{data}\">{}</div>",
        line("time", &thumbnail.caption)
    ))
}

/// One line of text, or nothing if the text is empty.
fn line(class: &str, text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    format!("<div class=\"{class}\" dir=\"auto\">{}</div>", Escaped(text))
}

/// Text that stays text, with control and direction characters spelled out.
struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for c in self.0.chars() {
            let sets_direction = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            match c {
                '<' | '>' | '&' | '"' | '\'' => write!(f, "&#{};", u32::from(c))?,
                '\n' | '\t' => f.write_char(c)?,
                _ if sets_direction || c.is_control() => write!(f, "{}", c.escape_default())?,
                _ => f.write_char(c)?,
            }
        }
        Ok(())
    }
}

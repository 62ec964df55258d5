//! A preview as HTML. All that comes from a dataset passes through [`Escaped`].

use std::fmt::{self, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::item::Item;
use super::{Content, Preview};
use crate::base::Result;
use crate::format::image::encode_jpeg;

const STYLE: &str = include_str!("page.css");
/// A second guard, beside escaping: the page may load and run nothing.
const POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";

pub(super) fn page(preview: &Preview) -> Result<String> {
    let (title, body) = (Escaped(&preview.title), fragment(preview)?);
    Ok(format!(
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta name=\"color-scheme\" content=\"light dark\">\n\
         <title>{title}</title>\n</head>\n<body style=\"margin: 24px\">\n{body}</body>\n</html>\n"
    ))
}

pub(super) fn fragment(preview: &Preview) -> Result<String> {
    let (summary, body) = match &preview.content {
        Content::Video(video) => (video.note.clone(), pictures(video, "wrapped")?),
        Content::Table { features, len, rows } => {
            let mut table = String::from("<table>\n<thead><tr><th>row</th>");
            for (name, feature) in features.iter() {
                table +=
                    &format!("<th>{}{}</th>", Escaped(name), line("note", &feature.to_string()));
            }
            table += "</tr></thead>\n<tbody>\n";
            for (row, columns) in rows {
                table += &format!("<tr><th>{row}</th>");
                for items in columns {
                    let items: Result<String> = items.iter().map(item).collect();
                    table += &format!("<td>{}</td>", items?);
                }
                table += "</tr>\n";
            }
            let errors = match preview.errors().count() {
                0 => String::new(),
                1 => ", with 1 error".to_owned(),
                count => format!(", with {count} errors"),
            };
            (format!("{} of {len} rows{errors}", rows.len()), table + "</tbody>\n</table>")
        }
    };
    let heading = line("title", &preview.title) + &line("summary", &summary);
    // The last two classes keep a notebook from reading `$` in a caption as mathematics.
    Ok(format!(
        "<div class=\"reelset tex2jax_ignore mathjax_ignore\">\n<style>\n{STYLE}</style>\n\
         {heading}\n{body}\n</div>\n"
    ))
}

fn item(item: &Item) -> Result<String> {
    let error = item.error.as_ref().map(|error| error.reason()).unwrap_or_default();
    let lines =
        [("name", &item.name), ("text", &item.text), ("note", &item.note), ("error", &error)];
    let lines = lines.map(|(class, text)| line(class, text)).concat();
    Ok(format!("<div class=\"item\">{}{lines}</div>", pictures(item, "strip")?))
}

fn pictures(item: &Item, class: &str) -> Result<String> {
    let figure = |(pixels, caption): &(ndarray::Array3<u8>, String)| {
        let (height, width, _) = pixels.dim();
        let data = BASE64_STANDARD.encode(encode_jpeg(pixels.view())?);
        Ok(format!(
            "<div><img alt=\"thumbnail\" width=\"{width}\" height=\"{height}\" \
             src=\"data:image/jpeg;base64,{data}\">{}</div>",
            line("time", caption)
        ))
    };
    let figures: String = item.pictures.iter().map(figure).collect::<Result<_>>()?;
    Ok(if figures.is_empty() { figures } else { format!("<div class=\"{class}\">{figures}</div>") })
}

fn line(class: &str, text: &str) -> String {
    match text {
        "" => String::new(),
        text => format!("<div class=\"{class}\" dir=\"auto\">{}</div>", Escaped(text)),
    }
}

/// Text that stays text, with control and direction characters spelled out.
struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '<' | '>' | '&' | '"' | '\'' => write!(f, "&#{};", u32::from(c)),
            '\n' | '\t' => f.write_char(c),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                write!(f, "{}", c.escape_default())
            }
            _ if c.is_control() => write!(f, "{}", c.escape_default()),
            _ => f.write_char(c),
        })
    }
}

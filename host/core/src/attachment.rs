//! This module holds a log or a picture that goes to the agent with a task.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use hermes_util::error::Error;
use hermes_util::files::expand_tilde;
use hermes_util::plain_text::decode_text;
use hermes_util::text::one_line;

/// An attachment is a file that the agent gets with its first message.
///
/// In JSON it is `{"name", "mediaType", "data"}`, with the bytes in base64. Reading it makes the
/// checks of [`new`](Self::new), and takes the media type from the bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Encoded", into = "Encoded")]
#[non_exhaustive]
pub struct Attachment {
    name: String,
    content: Content,
    /// This process read the attachment from this file. The path is neither stored nor sent.
    path: Option<PathBuf>,
}

/// The content is shared, because tasks are often cloned.
#[derive(Clone, Debug, PartialEq)]
enum Content {
    Text(Arc<str>),
    Picture { media_type: &'static str, bytes: Arc<[u8]> },
}

impl Attachment {
    /// Reads a file that the operator has named.
    #[doc(hidden)]
    pub fn read(path: &Path) -> Result<Self, Error> {
        let (mut bytes, most) = (Vec::new(), Self::LARGEST_PICTURE as u64 + 1);
        let read =
            File::open(expand_tilde(path)).and_then(|file| file.take(most).read_to_end(&mut bytes));
        read.map_err(|error| {
            Error::Usage(format!(
                "cannot attach {}: {error}. Pass a file to --attach",
                path.display()
            ))
        })?;
        let attachment =
            Self::new(&path.file_name().unwrap_or_default().to_string_lossy(), &bytes)?;
        Ok(Self { path: std::path::absolute(expand_tilde(path)).ok(), ..attachment })
    }

    /// Says whether [`path_or_name`](Self::path_or_name) gives a path.
    #[doc(hidden)]
    pub fn has_path(&self) -> bool {
        self.path.is_some()
    }

    /// Returns what to pass to `--attach` for this attachment.
    #[doc(hidden)]
    pub fn path_or_name(&self) -> String {
        self.path.as_ref().map_or_else(|| self.name.clone(), |path| path.to_string_lossy().into())
    }

    /// A text may have at most this many bytes. More would leave the model little room to work.
    pub const LARGEST_TEXT: usize = 400_000;
    /// A picture may have at most this many bytes. In base64 they make the 5 MB that model services
    /// take.
    pub const LARGEST_PICTURE: usize = 3_750_000;

    /// Takes UTF-8 text, or a PNG, JPEG, GIF or WebP picture. The bytes decide, not the name.
    pub fn new(name: &str, bytes: &[u8]) -> Result<Self, Error> {
        let name = one_line(name, 200);
        let refuse = |why: &str| Error::Usage(format!("cannot attach {name}: {why}"));
        let too_large = |kind: &str, most: usize, cure: &str| {
            refuse(&format!("{kind} may have at most {most} bytes, and this has more. {cure}"))
        };
        let text = decode_text(bytes, bytes.len()).ok();
        let content = match (text, picture_type(bytes)) {
            (Some(_), _) if bytes.len() > Self::LARGEST_TEXT => {
                let cure = "Attach the part that matters, or put the file in the task's folder";
                return Err(too_large("text", Self::LARGEST_TEXT, cure));
            }
            (Some(text), _) => Content::Text(text.into()),
            (None, Some(_)) if bytes.len() > Self::LARGEST_PICTURE => {
                return Err(too_large("a picture", Self::LARGEST_PICTURE, "Crop or shrink it"));
            }
            (None, Some(media_type)) => Content::Picture { media_type, bytes: bytes.into() },
            (None, None) => {
                return Err(refuse(
                    "it is neither UTF-8 text nor a PNG, JPEG, GIF or WebP picture. Save it as one \
                     of those, or put it in the task's folder",
                ));
            }
        };
        Ok(Self { name, content, path: None })
    }

    /// Returns the name by which the agent knows the file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns `text/plain`, or a picture's type such as `image/png`.
    pub fn media_type(&self) -> &'static str {
        match self.content {
            Content::Text(_) => "text/plain",
            Content::Picture { media_type, .. } => media_type,
        }
    }

    /// Returns the text, unless the attachment is a picture.
    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Text(text) => Some(text),
            Content::Picture { .. } => None,
        }
    }

    /// Returns the bytes of the text or the picture, in base64.
    pub fn base64(&self) -> String {
        BASE64_STANDARD.encode(match &self.content {
            Content::Text(text) => text.as_bytes(),
            Content::Picture { bytes, .. } => bytes,
        })
    }

    /// Returns the words that go to the model, which are all of a text, or the name of the picture
    /// that follows.
    #[doc(hidden)]
    pub fn caption(&self) -> String {
        match self.text() {
            Some(text) => format!("The attached file {}:\n\n{text}", self.name),
            None => format!("The attached picture {}:", self.name),
        }
    }
}

fn picture_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

/// An attachment is UTF-8 text, or a PNG, JPEG, GIF or WebP picture.
#[derive(Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(as = Attachment)]
pub struct Encoded {
    name: String,
    #[serde(default)]
    media_type: String,
    /// The bytes are in base64.
    data: String,
}

impl From<Attachment> for Encoded {
    fn from(attachment: Attachment) -> Self {
        let (media_type, data) = (attachment.media_type().into(), attachment.base64());
        Self { name: attachment.name, media_type, data }
    }
}

impl TryFrom<Encoded> for Attachment {
    type Error = Error;

    fn try_from(Encoded { name, mut data, .. }: Encoded) -> Result<Self, Error> {
        // The `base64` command wraps its lines.
        data.retain(|letter| !letter.is_ascii_whitespace());
        let bytes = BASE64_STANDARD.decode(data).map_err(|error| {
            let name = one_line(&name, 200);
            Error::Usage(format!("cannot attach {name}: its `data` must be base64 ({error})"))
        })?;
        Self::new(&name, &bytes)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Attachment;

    const PNG: &[u8] = b"\x89PNG\r\n\x1a\n";

    fn refusal(bytes: &[u8]) -> String {
        Attachment::new("file", bytes).unwrap_err().to_string()
    }

    #[test]
    fn the_bytes_decide_the_type_and_survive_json() {
        for (bytes, media_type) in [
            (PNG, "image/png"),
            (b"\xff\xd8\xff\xe0", "image/jpeg"),
            (b"GIF89a\x01\0", "image/gif"),
            (b"RIFF\x10\0\0\0WEBPVP8 ", "image/webp"),
            (b"GIF89a is a format", "text/plain"),
            (b"", "text/plain"),
        ] {
            let attachment = Attachment::new("shot.txt", bytes).unwrap();
            assert_eq!(attachment.media_type(), media_type);
            assert_eq!(
                serde_json::from_value::<Attachment>(json!(attachment)).unwrap(),
                attachment
            );
        }
        let saved = Attachment::new("log", "\u{feff}a\r\nb".as_bytes()).unwrap();
        assert_eq!(saved.text(), Some("a\nb"));
    }

    #[test]
    fn other_kinds_and_sizes_are_refused_in_json_too() {
        for bytes in [&b"%PDF-1.7\n\xe2\xe3"[..], b"\xff\xfea\0", b"a\0b\0"] {
            assert!(refusal(bytes).contains("neither UTF-8 text nor"));
        }
        for (start, most) in
            [(&b"a"[..], Attachment::LARGEST_TEXT), (PNG, Attachment::LARGEST_PICTURE)]
        {
            let mut bytes = start.to_vec();
            bytes.resize(most, b'a');
            assert!(Attachment::new("file", &bytes).is_ok());
            bytes.push(b'a');
            assert!(refusal(&bytes).contains(&format!("at most {most} bytes")));
        }
        for (data, cause) in [("AAAA", "neither"), ("not base64!", "must be base64")] {
            let sent = json!({ "name": "a", "mediaType": "image/png", "data": data });
            assert!(
                serde_json::from_value::<Attachment>(sent).unwrap_err().to_string().contains(cause)
            );
        }
    }
}

//! Keeps configured secrets out of what goes to a log or a card.

use anstream::adapter::strip_str;
use bytes::Bytes;
use kanbridge_connectors::SecretEnv;
use secrecy::{ExposeSecret, SecretString};

const BLANK: &str = "[secret]";
/// Anything shorter is a placeholder for a server that wants no key, such as `ollama`, and may well be a word.
const SHORTEST: usize = 8;
/// In bytes. A secret with a colour for each of its letters fits in this.
const LONGEST_WITH_CODES: usize = 8192;

pub struct Blanker {
    /// Sorted longest first, since one secret may contain another.
    secrets: Vec<SecretString>,
}

impl Blanker {
    /// Reads the current values of these variables.
    pub fn load(names: &[SecretEnv]) -> Self {
        Self::new(names.iter().filter_map(|name| name.load().ok()).collect())
    }

    pub fn and(self, secret: Option<SecretString>) -> Self {
        Self::new(self.secrets.into_iter().chain(secret).collect())
    }

    fn new(mut secrets: Vec<SecretString>) -> Self {
        secrets.retain(|secret| secret.expose_secret().len() >= SHORTEST);
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.expose_secret().len()));
        Self { secrets }
    }

    fn secrets(&self) -> impl Iterator<Item = &str> {
        self.secrets.iter().map(ExposeSecret::expose_secret)
    }

    /// A line loses its terminal codes if they stand inside a secret, as after `grep --color`.
    pub fn text(&self, text: String) -> String {
        let text = self.blank_exact(text);
        if !has_terminal_codes(&text) {
            return text;
        }
        let mut blanked = String::with_capacity(text.len());
        for line in text.split_inclusive('\n') {
            let content = line.trim_end_matches('\n');
            let shown = strip_str(content).to_string();
            if self.secrets().any(|secret| shown.contains(secret)) {
                blanked += &self.blank_exact(shown);
                blanked += &line[content.len()..];
            } else {
                blanked += line;
            }
        }
        blanked
    }

    fn blank_exact(&self, mut text: String) -> String {
        for secret in self.secrets() {
            if text.contains(secret) {
                text = text.replace(secret, BLANK);
            }
        }
        text
    }

    pub fn bytes(&self, bytes: &[u8]) -> Bytes {
        let mut blanked = Vec::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            match chunk.valid() {
                short if short.len() < SHORTEST => blanked.extend(short.bytes()),
                text => blanked.extend(self.text(text.to_owned()).bytes()),
            }
            blanked.extend(chunk.invalid());
        }
        blanked.into()
    }

    /// Blanks the next piece of a stream. An end that may be the start of a secret waits in `held` for the next one.
    pub fn piece(&self, held: &mut String, piece: &str) -> String {
        let mut text = self.text(std::mem::take(held) + piece);
        let mut to_hold = self.begun_secret(&text);
        let end = &text[text.ceil_char_boundary(text.len().saturating_sub(LONGEST_WITH_CODES))..];
        let open_line = end.rsplit('\n').next().unwrap_or_default();
        if has_terminal_codes(open_line) && self.begun_secret(&strip_str(open_line).to_string()) > 0 {
            to_hold = to_hold.max(open_line.len());
        }
        *held = text.split_off(text.len() - to_hold);
        text
    }

    /// How many bytes at the end of the text may be the start of a secret.
    fn begun_secret(&self, text: &str) -> usize {
        let begun =
            |secret: &str| secret.char_indices().rev().map(|(end, _)| end).find(|end| text.ends_with(&secret[..*end]));
        self.secrets().filter_map(begun).max().unwrap_or(0)
    }
}

fn has_terminal_codes(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blanker() -> Blanker {
        Blanker::new(vec!["ollama".into(), "sk-0123456789".into(), "密钥-abcdefgh".into()])
    }

    #[test]
    fn a_secret_is_blanked_wherever_a_stream_splits_it() {
        let text = "ollama sk-0123456789, sk-01 and 密钥-abcdefgh sk";
        for (split, _) in text.char_indices() {
            let mut held = String::new();
            let pieces = [&text[..split], &text[split..]].map(|piece| blanker().piece(&mut held, piece));
            assert_eq!(pieces.concat() + &held, "ollama [secret], sk-01 and [secret] sk");
        }
    }

    #[test]
    fn a_secret_with_terminal_codes_inside_is_blanked_wherever_a_stream_splits_it() {
        let text = "\x1b]0;open\nkey=\x1b[01;31m\x1b[Ksk-\x1b[m\x1b[K01234\x0756789 set\r\n\x1b[32mok\x1b[m\n";
        for (split, _) in text.char_indices() {
            let mut held = String::new();
            let pieces = [&text[..split], &text[split..]].map(|piece| blanker().piece(&mut held, piece));
            let blanked = pieces.concat() + &held;
            assert!(blanked.starts_with("\x1b]0;open\nkey="), "{blanked:?}");
            assert!(blanked.ends_with("[secret] set\r\n\x1b[32mok\x1b[m\n"), "{blanked:?}");
            assert!(!blanked.contains("sk-"), "{blanked:?}");
        }
    }

    #[test]
    fn a_file_keeps_its_other_bytes() {
        assert_eq!(blanker().bytes(b"\xff\0sk-0123456789\xfe"), b"\xff\0[secret]\xfe"[..]);
    }
}

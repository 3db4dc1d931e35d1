//! Text from people or agents, which goes between tags just as it was written.

use std::borrow::Cow;

use super::given::Fingerprint;
use crate::answer::tags;

/// About what the tags around one section take.
const TAG_BYTES: usize = 64;

#[derive(Clone)]
pub struct Section<'a> {
    pub name: &'static str,
    pub attributes: Vec<(&'static str, String)>,
    pub text: Cow<'a, str>,
}

impl<'a> Section<'a> {
    pub fn new(name: &'static str, text: impl Into<Cow<'a, str>>) -> Self {
        Self { name, attributes: Vec::new(), text: text.into() }
    }

    pub fn with(mut self, attribute: &'static str, value: &str) -> Self {
        self.attributes.push((attribute, value.to_owned()));
        self
    }

    pub(super) fn texts(&self) -> impl Iterator<Item = &str> {
        self.attributes.iter().map(|(_, value)| value.as_str()).chain([&*self.text])
    }

    pub(super) fn size(&self) -> usize {
        TAG_BYTES + self.texts().map(str::len).sum::<usize>()
    }

    pub(super) fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(std::iter::once(self.name).chain(self.texts()))
    }
}

/// The name of the tags in one prompt. Every tag starts with it, so that only one name has to be absent from the text.
pub(super) struct Tag(String);

impl Tag {
    pub fn absent_from<'a>(sections: impl IntoIterator<Item = &'a Section<'a>>) -> Self {
        Self::named("card", sections)
    }

    pub fn named<'a>(base: &str, sections: impl IntoIterator<Item = &'a Section<'a>>) -> Self {
        Self(tags::unused_name(base, sections.into_iter().flat_map(Section::texts)))
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    pub fn around_each<'a>(&self, sections: impl IntoIterator<Item = &'a Section<'a>>) -> String {
        let mut text = String::new();
        for section in sections {
            text += &tags::enclose(&format!("{}-{}", self.0, section.name), &section.attributes, &section.text);
        }
        text.trim_end().to_owned()
    }

    pub fn around_all<'a>(&self, sections: impl IntoIterator<Item = &'a Section<'a>>) -> String {
        format!("<{0}>\n{1}\n</{0}>", self.0, self.around_each(sections))
    }
}

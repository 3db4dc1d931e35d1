//! What a turn is told besides the card.

use super::{Brief, Exchange, Input, Text};
use crate::engine::prompt::tagged;
use crate::roster::team::Transform;

impl Brief {
    /// All that [`Exchange::briefing`] will ask for.
    pub fn texts(&self) -> impl Iterator<Item = Text> {
        self.previous.map(Text::answer).into_iter().chain(self.inputs.iter().flat_map(|input| input.texts.clone()))
    }
}

impl Exchange {
    /// What follows the card in a run's prompt.
    pub fn briefing<'t>(&self, run: usize, text_of: impl Fn(Text) -> &'t str) -> Option<String> {
        let brief = &self.briefs[run];
        let task = match brief.transforms.map(|index| &self.team.connections[index]) {
            _ if brief.inputs.is_empty() => return None,
            None => "You are one of a team on this card. Your turn has come, with this from the others.".to_owned(),
            Some(connection) if matches!(connection.transform, Transform::Summary(_)) => {
                format!("This turn is only to condense the input below for {}. Answer with the summary.", connection.to)
            }
            Some(connection) => format!(
                "This turn is only to write the next prompt for {}, from the input below. Answer with that prompt.",
                connection.to
            ),
        };
        let own = brief.previous.map(|run| tagged("your-last-answer", &[], text_of(Text::answer(run))));
        let inputs = brief.inputs.iter().map(|input| {
            let attributes =
                [("from", &*self.team.connections[input.connection].from), ("round", &input.round.to_string())];
            tagged("input", &attributes, &self.shaped(input, input.texts.iter().map(|text| text_of(*text)).collect()))
        });
        Some(format!("{task}\n\n{}", own.into_iter().chain(inputs).collect::<String>().trim_end()))
    }

    fn shaped(&self, input: &Input, output: String) -> String {
        match &self.team.connections[input.connection].transform {
            Transform::Raw(lines) => {
                let output = output.trim_end();
                output.rmatch_indices('\n').nth(lines - 1).map_or(output, |(at, _)| &output[at + 1..]).to_owned()
            }
            // The output goes in last, so that nothing in it is taken for a placeholder.
            Transform::PromptWrap(template) => {
                template.replace("{round}", &input.round.to_string()).replace("{output}", output.trim_end())
            }
            Transform::FullOutput | Transform::Summary(_) | Transform::AiRouting(_) => output,
        }
    }
}

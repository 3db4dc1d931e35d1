//! Seeded mutations of good input, for tests that a parser neither panics nor loses bytes.

/// Short enough for every test run. `KANBRIDGE_FUZZ` asks for more.
const CASES: u64 = 2000;

#[rustfmt::skip]
const AWKWARD: &[&str] = &[
    "\n", "\r\n", "\r", "\t", "  ", "\u{3000}", "\u{feff}", "\u{0}", "\u{2028}", "\u{200d}", "é", "İ", "ß", "漢", "😀", "（", "）",
    "：", "，", "→", "->", "#", "## ", "- ", "- [ ] ", "1. ", "> ", "**", "`", "```", "---", "|", "<!--", "-->", "(", ")", "[", "]",
    "{", "}", "\"", ":", ",", "@", "\\", "null", "[]", "{}", "-1", "0", "1e999", "99999999999999999999", "\"\"",
];

/// Hands `check` many mutants of the samples, and names the one that makes it panic.
pub fn run(samples: &[&str], check: impl Fn(&str)) {
    for seed in 0..std::env::var("KANBRIDGE_FUZZ").map_or(CASES, |cases| cases.parse().expect("a number")) {
        let text = mutant(samples, &mut fastrand::Rng::with_seed(seed));
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(&text)));
        assert!(outcome.is_ok(), "seed {seed}: {text:?}");
    }
}

fn mutant(samples: &[&str], random: &mut fastrand::Rng) -> String {
    let span = |text: &str, random: &mut fastrand::Rng| {
        let start = text.floor_char_boundary(random.usize(..=text.len()));
        let longest = [0, 1, 4, 40, 400][random.usize(..5)];
        start..text.ceil_char_boundary(text.len().min(start + random.usize(..=longest)))
    };
    let mut text = samples[random.usize(..samples.len())].to_owned();
    for _ in 0..[1, 2, 4, 12][random.usize(..4)] {
        let (other, awkward) = (samples[random.usize(..samples.len())], AWKWARD[random.usize(..AWKWARD.len())]);
        let piece = match random.u8(..8) {
            0 => String::new(),
            1 | 2 => other[span(other, random)].to_owned(),
            3 => awkward.repeat(random.usize(..200)),
            _ => awkward.to_owned(),
        };
        text.replace_range(span(&text, random), &piece);
    }
    text
}

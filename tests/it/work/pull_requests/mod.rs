//! From a card to a merged pull request, with the `code` template.

mod feedback;
mod journey;
mod repositories;

use kanbridge_fakes::kit::forge::{Person, Review, SeenPullRequest, TestForge, Verdict};

use crate::support::{Project, wait};

const CARD: &str = "Mend it";

impl Project {
    /// The template, whose agents are a script. Each run saves its prompt, and then does what `Self::next_run` says.
    fn with_code_template(&self) {
        self.ok(&["init", "--template", "code"]);
        self.write("hooks/verify.sh", "true");
        self.write("prompts/.keep", "");
        self.write_script(
            "agent.sh",
            r#"run=$(ls "$PROJECT/prompts" | wc -l | tr -d ' '); cat >"$PROJECT/prompts/$run"; env >"$PROJECT/agent-env"
            if [ -e "$PROJECT/next" ]; then mv "$PROJECT/next" "$PROJECT/last"; . "$PROJECT/last"
            else echo "line $run" >>a.txt; fi
            echo "Answer $run, for @owner. Fixes #1""#,
        );
        self.configure("default_executor = 'main'\nexecutors.main = { kind = 'command', command = ['./agent.sh'] }");
        self.configure("server.listen = '127.0.0.1:0'\nretry = { base = '10ms', max = '100ms' }");
        self.configure("boards.code = { settle = '0s', pull_requests = { poll = '100ms', settle = '0s' } }");
    }

    /// A clone of the forge's repository, with no credentials but the token in the environment.
    fn on_forge(forge: &dyn TestForge) -> Self {
        let mut project = Self::new();
        let access = forge.access();
        project.set_env(access.token_env, &access.token);
        project.write("home/.gitconfig", "[user]\nname = Test\nemail = test@localhost\n[maintenance]\nauto = false\n");
        project.git("", &format!("clone --quiet {} app", forge.remote()));
        project.with_code_template();
        project.configure("workspaces.repository = 'app'");
        project.configure(&format!(
            "boards.code.pull_requests = {{ forge = '{}', api_url = '{}' }}",
            access.forge, access.api_url
        ));
        project
    }

    /// What the agent does in its next run, in place of adding a line to `a.txt`.
    fn next_run(&self, script: &str) {
        self.write("next", script);
    }

    fn prompts(&self) -> Vec<String> {
        (0..).map(|run| self.read(&format!("prompts/{run}"))).take_while(|prompt| !prompt.is_empty()).collect()
    }

    /// Takes a new card to Review.
    fn publish(&self, title: &str) {
        self.add_card("Code", title);
        self.run_until_idle();
        self.assert_in(title, "Review");
    }

    #[track_caller]
    fn assert_in(&self, title: &str, column: &str) {
        assert_eq!(self.column_of(title).unwrap(), column, "{}", self.lines_of(title));
    }

    fn wait_for_results(&self, title: &str, count: usize) {
        wait(&format!("{title} is in Review with {count} results"), || {
            self.results_of(title).len() == count && self.column_of(title).as_deref() == Some("Review")
        });
    }

    /// Of the board `code`.
    fn workspaces(&self) -> Vec<std::path::PathBuf> {
        let mut roots = std::fs::read_dir(self.path("home/.local/share/kanbridge/workspaces")).unwrap();
        let entries = std::fs::read_dir(roots.next().unwrap().unwrap().path().join("code")).unwrap().flatten();
        entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.')).map(|it| it.path()).collect()
    }
}

fn only_pull_request(forge: &dyn TestForge) -> SeenPullRequest {
    let mut all = forge.pull_requests();
    assert_eq!(all.len(), 1, "{all:?}");
    all.remove(0)
}

fn request_changes(forge: &dyn TestForge, by: Person, text: &str) {
    let review = Review { verdict: Verdict::RequestChanges, summary: "See the line.", lines: &[("a.txt", 1, text)] };
    forge.review(by, only_pull_request(forge).number, &review);
}

//! Gives an attempt the tools that kanbridge runs, whatever its executor.

use std::collections::BTreeMap;
use std::sync::Arc;

use kanbridge_connectors::{Finding, Level};
use kanbridge_core::model::agent::Agent;
use kanbridge_core::model::attempt::{Answer, Failure};
use secrecy::SecretString;
use serde_json::Value;

use super::denied::Denied;
use super::reporter::Reporter;
use super::{Call, Executor, Progress, card_variables};
use crate::config::{Config, ToolConfig};
use crate::process::Launcher;
use crate::process::limits::setup_failure;
use crate::tools::{Address, Arguments, Missing, Output, Provider, Server, Toolbox, Wanted};

/// In bytes: how much of a call's arguments or error is logged.
const LONGEST_LOGGED: usize = 2000;

/// How an executor passes our tools on to the model.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ToolSupport {
    /// It sees to the agent's list itself.
    None,
    /// It has tools of its own, and cannot be given ours.
    OwnOnly,
    /// It calls [`AttemptTools::call`] itself.
    Direct,
    /// It gives its program [`AttemptTools::server`].
    Mcp,
}

/// What an executor finds in its [`Call`]. It is empty if the agent lists none of our tools.
#[derive(Clone, Debug, Default)]
pub struct AttemptTools {
    toolbox: Arc<Toolbox>,
    server: Option<Address>,
}

impl AttemptTools {
    pub(super) fn toolbox(&self) -> &Toolbox {
        &self.toolbox
    }

    /// The MCP server that has the tools for as long as the attempt lasts.
    pub(super) fn server(&self) -> Option<&Address> {
        self.server.as_ref()
    }

    /// Carries out a call, and logs it.
    pub(super) async fn call(&self, name: &str, arguments: Arguments, reporter: &Reporter) -> Output {
        let start_of = |text: String| {
            let text = reporter.blanker.text(text);
            text[..text.floor_char_boundary(LONGEST_LOGGED)].to_owned()
        };
        reporter.log(start_of(format!("tool {name}: {}", Value::from(arguments.clone())))).await;
        let output = self.toolbox.call(name, arguments, &reporter.blanker).await;
        let outcome = if output.is_error {
            format!("failed: {}", output.text)
        } else {
            format!("gave {} bytes", output.text.len())
        };
        reporter.log(start_of(format!("tool {name} {outcome}"))).await;
        output
    }
}

/// The `[tools.NAME]` tables of one config.
pub struct DeclaredTools {
    launcher: Launcher,
    tables: BTreeMap<String, ToolConfig>,
}

impl DeclaredTools {
    pub fn new(config: &Config) -> Self {
        Self { launcher: Launcher::new(config), tables: config.tools.clone() }
    }

    /// Runs the attempt with the tools that its agent lists. `token` guards their server.
    pub(super) async fn run(
        &self,
        executor: &dyn Executor,
        call: &Call,
        token: SecretString,
        reporter: &Reporter,
    ) -> Result<Answer, Failure> {
        if executor.tool_support() == ToolSupport::None || call.job.tools.is_empty() {
            return executor.run(call, reporter).await;
        }
        // Boxed, so that the runs without tools stay small.
        Box::pin(self.run_with_tools(executor, call, token, reporter)).await
    }

    async fn run_with_tools(
        &self,
        executor: &dyn Executor,
        call: &Call,
        token: SecretString,
        reporter: &Reporter,
    ) -> Result<Answer, Failure> {
        let (toolbox, missing) = reporter.unless_stopped(self.open(executor, call)).await?;
        let mut call = call.clone();
        call.tools.toolbox = Arc::new(toolbox);
        for tool in &missing {
            reporter.log(format!("tool {} is not available: {tool}", tool.listed)).await;
        }
        report_missing(&mut call, missing.into_iter().map(|tool| tool.listed).collect(), reporter).await;
        let mut answer = if executor.tool_support() == ToolSupport::Mcp && !call.tools.toolbox.is_empty() {
            run_with_server(executor, &mut call, token, reporter).await?
        } else {
            executor.run(&call, reporter).await?
        };
        answer.attachments.extend(call.tools.toolbox.attachments());
        Ok(answer)
    }

    async fn open(&self, executor: &dyn Executor, call: &Call) -> Result<(Toolbox, Vec<Missing>), Failure> {
        let denied = Denied::new(&call.job.tools, &call.job.denied_tools);
        let wanted = Wanted {
            listed: &call.job.tools,
            is_denied: &|tool| denied.names_any_use(tool),
            is_executors_own: &|tool| executor.has_own_tool(tool),
            workspace: &call.workspace,
        };
        if executor.tool_support() == ToolSupport::OwnOnly {
            return Ok((Toolbox::default(), wanted.beyond_executors_own()));
        }
        Provider::new(&self.launcher, &self.tables, card_variables(call)).toolbox(&wanted).await
    }

    /// Starts the servers that these agents need, and says what each gets. Also returns the agents with only the
    /// tools that are left to the executor.
    pub(super) async fn check(&self, executor: &dyn Executor, agents: &[&Agent]) -> (Vec<Finding>, Vec<Agent>) {
        let mut agents: Vec<Agent> = agents.iter().copied().cloned().collect();
        let mut findings = Vec::new();
        if executor.tool_support() == ToolSupport::None {
            return (findings, agents);
        }
        let mut provider = Provider::new(&self.launcher, &self.tables, Vec::new());
        for agent in &mut agents {
            for finding in check_agent(&mut provider, executor, agent).await {
                if !findings.iter().any(|known: &Finding| known.message == finding.message) {
                    findings.push(finding);
                }
            }
            agent.tools.retain(|tool| executor.has_own_tool(tool) && !self.tables.contains_key(tool));
        }
        (findings, agents)
    }
}

async fn check_agent(provider: &mut Provider<'_>, executor: &dyn Executor, agent: &Agent) -> Vec<Finding> {
    let denied = Denied::new(&agent.tools, &agent.denied_tools);
    let wanted = Wanted {
        listed: &agent.tools,
        is_denied: &|tool| denied.names_any_use(tool),
        is_executors_own: &|tool| executor.has_own_tool(tool),
        workspace: "".as_ref(),
    };
    let opened = match executor.tool_support() {
        ToolSupport::OwnOnly => Ok((Toolbox::default(), wanted.beyond_executors_own())),
        _ => provider.toolbox(&wanted).await,
    };
    let (toolbox, missing) = match opened {
        Ok(opened) => opened,
        Err(failure) => return vec![Finding::new(Level::Error, failure.message)],
    };
    let mut findings = provider.check(&toolbox);
    if !toolbox.is_empty() {
        findings.push(Finding::new(Level::Ok, format!("{} gets `{}`", agent.id, toolbox.names().join("`, `"))));
    }
    for tool in missing {
        let mut message = format!("{}'s tool `{}` is ignored: {tool}", agent.id, tool.listed);
        if tool.is_undeclared() && executor.tool_support() == ToolSupport::Mcp {
            message.push_str(", or widen the executor's `access` or `allow` if it is one of the program's own");
        }
        findings.push(Finding::new(Level::Warning, message));
    }
    findings
}

/// A model that is not told tends to make up the tool's results.
pub(super) async fn report_missing(call: &mut Call, names: Vec<String>, reporter: &Reporter) {
    if names.is_empty() {
        return;
    }
    call.job.system_prompt += &format!(
        "\n\nThese tools are not available in this run: `{}`. Work without them, and do not claim to have used them.",
        names.join("`, `")
    );
    reporter.report(Progress::MissingTools(names)).await;
}

async fn run_with_server(
    executor: &dyn Executor,
    call: &mut Call,
    token: SecretString,
    reporter: &Reporter,
) -> Result<Answer, Failure> {
    let no_port = |error| setup_failure("cannot serve the agent's tools", &error);
    let server = Server::bind(token).await.map_err(no_port)?;
    call.tools.server = Some(server.address().clone());
    let call = &*call;
    let descriptions = call.tools.toolbox.descriptions().cloned().collect();
    let answer_call = |name: String, arguments| async move { call.tools.call(&name, arguments, reporter).await };
    tokio::select! {
        outcome = executor.run(call, reporter) => outcome,
        never = server.serve(descriptions, answer_call) => match never {},
    }
}

//! A connection to an MCP server that the config declares.

use std::time::Duration;

use kanbridge_connectors::tasks;
use kanbridge_connectors::{SecretEnv, http};
use kanbridge_core::model::attempt::{Failure, FailureClass};
use rmcp::model::{CallToolRequestParams, CallToolResult, ContentBlock, ResourceContents};
use rmcp::service::RunningService;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use rmcp::{RoleClient, ServiceExt};
use secrecy::ExposeSecret;
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::sync::watch;
use url::Url;

use super::{Arguments, Description, names, root_cause};
use crate::process::{Event, Launch, Launcher, Process, Program};

const PIPE_SIZE: usize = 64 << 10;
/// How much of a server's stderr is kept, to say why it failed.
const STDERR_KEPT: usize = 16 << 10;
/// How long a server that has failed is given to finish saying why.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// Dropping it ends the server's program.
pub struct Connection {
    service: RunningService<RoleClient, ()>,
    tools: Vec<Description>,
    /// The program runs for as long as this is held.
    _stderr: Option<watch::Receiver<String>>,
}

impl Connection {
    pub async fn over_stdio(
        launcher: &Launcher,
        program: &Program,
        launch: Launch,
        timeout: Duration,
    ) -> Result<Self, Failure> {
        let cannot_start = |error| program.cannot_start(launcher, error);
        let scratch = launcher.scratch().map_err(cannot_start)?;
        let (mut process, stdin) = launcher.start_interactive(launch, &scratch).map_err(cannot_start)?;
        let (stdout, pipe) = tokio::io::duplex(PIPE_SIZE);
        let (stderr_sender, mut stderr) = watch::channel(String::new());
        tasks::spawn(async move {
            tokio::select! {
                () = forward(&mut process, pipe, &stderr_sender) => {}
                () = stderr_sender.closed() => {}
            }
            process.end().await;
            drop(scratch);
        });
        match Self::open((stdout, stdin), timeout).await {
            Ok(connection) => Ok(Self { _stderr: Some(stderr), ..connection }),
            Err(cause) => {
                let _ = tokio::time::timeout(LAST_WORDS, async { while stderr.changed().await.is_ok() {} }).await;
                let message = format!("the server did not start: {cause}\n{}", *stderr.borrow());
                Err(Failure::new(FailureClass::Transient, message))
            }
        }
    }

    pub async fn over_http(url: &Url, token_env: Option<&SecretEnv>, timeout: Duration) -> Result<Self, Failure> {
        let permanent = |message: String| Failure::new(FailureClass::Permanent, message);
        let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        if let Some(name) = token_env {
            config = config.auth_header(name.load().map_err(|error| permanent(error.to_string()))?.expose_secret());
        }
        let client = http::client_builder().build().map_err(|error| permanent(root_cause(&error)))?;
        Self::open(StreamableHttpClientTransport::with_client(client, config), timeout).await.map_err(|cause| {
            let origin = url.origin().ascii_serialization();
            let message = format!("cannot use the server at {origin}: {}", cause.replace(url.as_str(), &origin));
            Failure::new(FailureClass::Transient, message)
        })
    }

    async fn open<E, A>(transport: impl IntoTransport<RoleClient, E, A>, timeout: Duration) -> Result<Self, String>
    where
        E: std::error::Error + Send + Sync + 'static,
    {
        let open = async {
            let service = ().serve(transport).await.map_err(|error| root_cause(&error))?;
            let listed = service.list_all_tools().await.map_err(|error| root_cause(&error))?;
            let describe = |tool: rmcp::model::Tool| Description {
                name: tool.name.into_owned(),
                description: tool.description.unwrap_or_default().into_owned(),
                parameters: (*tool.input_schema).clone(),
            };
            Ok(Self { service, tools: listed.into_iter().map(describe).collect(), _stderr: None })
        };
        tokio::time::timeout(timeout, open).await.unwrap_or_else(|_| Err(format!("no answer within {timeout:?}")))
    }

    pub fn tools(&self) -> &[Description] {
        &self.tools
    }

    pub fn tool_called(&self, name: &str) -> Option<&Description> {
        names::find(self.tools.iter(), name, |tool| &tool.name)
    }

    pub async fn call(&self, tool: &str, arguments: Arguments) -> Result<String, String> {
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let result = self.service.call_tool(request).await;
        let result = result.map_err(|error| format!("the tool's server failed: {}", root_cause(&error)))?;
        if result.is_error == Some(true) { Err(text_of(result)) } else { Ok(text_of(result)) }
    }
}

/// Passes on the program's stdout, and keeps the end of its stderr, until it exits.
async fn forward(process: &mut Process, mut pipe: DuplexStream, stderr: &watch::Sender<String>) {
    loop {
        match process.next().await {
            Ok(Event::Stdout(piece)) => {
                // Once nobody reads it, only stderr is still of use.
                let _ = pipe.write_all(piece.as_bytes()).await;
            }
            Ok(Event::Stderr(piece)) => stderr.send_modify(|kept| {
                kept.push_str(&piece);
                if kept.len() > STDERR_KEPT {
                    // Whole lines are dropped, since a part of a secret would not be blanked.
                    let excess = kept.floor_char_boundary(kept.len() - STDERR_KEPT);
                    let end = kept[excess..].find('\n').map_or(kept.len(), |line_end| excess + line_end);
                    kept.replace_range(..end, "");
                }
            }),
            Ok(Event::Exit(_)) | Err(_) => return,
        }
    }
}

fn text_of(result: CallToolResult) -> String {
    if result.content.is_empty() {
        return result.structured_content.map(|value| value.to_string()).unwrap_or_default();
    }
    let left_out = || "[A part that is not text was left out.]".to_owned();
    let text = |block| match block {
        ContentBlock::Text(block) => block.text,
        ContentBlock::ResourceLink(link) => format!("{}: {}", link.name, link.uri),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => text,
            _ => left_out(),
        },
        _ => left_out(),
    };
    result.content.into_iter().map(text).collect::<Vec<_>>().join("\n")
}

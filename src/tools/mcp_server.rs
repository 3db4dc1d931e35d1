//! Serves one attempt's tools to its program, as an MCP server on a loopback port.

use std::convert::Infallible;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::serve::Listener;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use kanbridge_connectors::tasks;
use rmcp::model::{CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Tool};
use rmcp::service::RequestContext;
use rmcp::transport::StreamableHttpServerConfig;
use rmcp::{ErrorData, RoleServer};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::mcp_host::{self, Host};
use super::{Arguments, Description, Output, PARALLEL_CALLS};

/// Further connections wait in the system's queue.
const MAX_CONNECTIONS: usize = 64;
/// This also closes an idle connection.
const HEADER_TIMEOUT: Duration = Duration::from_secs(120);

/// How a program reaches its tools. The token is good for this attempt only.
#[derive(Clone, Debug)]
pub struct Address {
    pub url: String,
    pub token: SecretString,
}

impl Address {
    pub const URL_VARIABLE: &str = "KANBRIDGE_TOOLS_URL";
    pub const TOKEN_VARIABLE: &str = "KANBRIDGE_TOOLS_TOKEN";

    /// The value of the `Authorization` header.
    pub fn authorization(&self) -> String {
        format!("Bearer {}", self.token.expose_secret())
    }
}

pub struct Server {
    listener: TcpListener,
    address: Address,
}

impl Server {
    pub fn new_token() -> SecretString {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).expect("the system gives random numbers");
        hex::encode(bytes).into()
    }

    pub async fn bind(token: SecretString) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}{}", listener.local_addr()?, mcp_host::PATH);
        Ok(Self { listener, address: Address { url, token } })
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Has `call` answer each call. Dropping the future closes the port and its connections, and ends the calls.
    pub async fn serve<F>(mut self, tools: Vec<Description>, call: impl Fn(String, Arguments) -> F) -> Infallible
    where
        F: Future<Output = Output>,
    {
        let (handler, mut requests) = Handler::new(&tools);
        let router = mcp_host::router(Arc::new(handler), StreamableHttpServerConfig::default())
            .layer(middleware::from_fn_with_state(self.address.clone(), require_token));
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
        let mut connections = JoinSet::new();
        let mut calls = FuturesUnordered::new();
        loop {
            tokio::select! {
                (stream, _) = Listener::accept(&mut self.listener), if connections.len() < MAX_CONNECTIONS => {
                    let service = TowerToHyperService::new(router.clone());
                    connections.spawn(tasks::task(http.serve_connection(TokioIo::new(stream), service)));
                }
                Some(_) = connections.join_next() => {}
                Some(PendingCall { name, arguments, reply }) = requests.recv(), if calls.len() < PARALLEL_CALLS => {
                    let output = call(name, arguments);
                    calls.push(async move { reply.send(output.await) });
                }
                Some(_) = calls.next() => {}
            }
        }
    }
}

async fn require_token(State(address): State<Address>, request: Request, next: Next) -> Response {
    let given = request.headers().get(AUTHORIZATION).map(|value| value.as_bytes()).unwrap_or_default();
    if bool::from(given.ct_eq(address.authorization().as_bytes())) {
        next.run(request).await
    } else {
        StatusCode::UNAUTHORIZED.into_response()
    }
}

struct PendingCall {
    name: String,
    arguments: Arguments,
    reply: oneshot::Sender<Output>,
}

/// Passes calls to the attempt's own task, so that none outlives the attempt.
struct Handler {
    tools: Vec<Tool>,
    calls: mpsc::Sender<PendingCall>,
}

impl Handler {
    fn new(tools: &[Description]) -> (Self, mpsc::Receiver<PendingCall>) {
        let tool = |tool: &Description| Tool::new(tool.name.clone(), tool.description.clone(), tool.parameters.clone());
        let (calls, requests) = mpsc::channel(1);
        (Self { tools: tools.iter().map(tool).collect(), calls }, requests)
    }
}

#[async_trait]
impl Host for Handler {
    async fn tools(&self) -> Result<Vec<Tool>, ErrorData> {
        Ok(self.tools.clone())
    }

    async fn call(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (reply, output) = oneshot::channel();
        let arguments = request.arguments.unwrap_or_default();
        // If this fails, `reply` is dropped with it.
        let _ = self.calls.send(PendingCall { name: request.name.into_owned(), arguments, reply }).await;
        let output = output.await.unwrap_or_else(|_| Output::error("the attempt has ended"));
        let content = vec![ContentBlock::text(output.text)];
        let result = if output.is_error { CallToolResult::error(content) } else { CallToolResult::success(content) };
        Ok(result.into())
    }
}

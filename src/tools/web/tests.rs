//! The guard, with a resolver of our own. Every address here is a loopback server that the test has started.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::extract::RawQuery;
use axum::response::{Html, Redirect};
use axum::routing::get;
use tokio::net::TcpListener;

use super::*;

/// Where a test needs a public address, it lets this one pass for it.
const OUTER: &str = "127.0.0.1";

struct Site {
    port: u16,
    hits: Arc<AtomicUsize>,
}

impl Site {
    async fn start(address: &str, port: u16) -> Self {
        let listener = TcpListener::bind((address, port)).await.unwrap();
        let site = Self { port: listener.local_addr().unwrap().port(), hits: Arc::default() };
        let hits = site.hits.clone();
        let page = async move || {
            hits.fetch_add(1, Ordering::SeqCst);
            Html("<p>the page</p>")
        };
        let router = Router::new()
            .route("/", get(page))
            .route("/to", get(async |RawQuery(target): RawQuery| Redirect::to(&target.unwrap())))
            .route("/loop", get(async || Redirect::to("/loop")))
            .route("/large", get(async || "x".repeat(LARGEST_BODY + 1)));
        tokio::spawn(axum::serve(listener, router).into_future());
        site
    }

    fn hits(&self) -> usize {
        self.hits.load(Ordering::SeqCst)
    }
}

fn fetcher(
    is_allowed: fn(IpAddr) -> bool,
    look_up: impl Fn(&str) -> Vec<&'static str> + Send + Sync + 'static,
) -> Fetcher {
    let look_up = move |host: String| -> BoxFuture<'static, io::Result<Vec<IpAddr>>> {
        let addresses = look_up(&host).into_iter().map(|address| address.parse().unwrap()).collect();
        Box::pin(async { Ok(addresses) })
    };
    Fetcher::new(Guard { look_up: Arc::new(look_up), is_allowed }).unwrap()
}

fn is_outer(address: IpAddr) -> bool {
    address.to_string() == OUTER
}

#[tokio::test]
async fn this_machine_is_refused_however_it_is_written() {
    let site = Site::start("127.0.0.1", 0).await;
    let fetcher =
        fetcher(address::is_public, |host| vec![if host == "mapped.test" { "::ffff:127.0.0.1" } else { "127.0.0.1" }]);
    let literals = ["127.0.0.1", "127.1", "2130706433", "0x7f.0.0.1", "[::ffff:127.0.0.1]", "site.test@127.0.0.1"];
    for host in literals.into_iter().chain(["１２７。０。０。１", "localhost", "site.test", "mapped.test"]) {
        let error = fetcher.fetch(&format!("http://{host}:{}/", site.port)).await.unwrap_err();
        assert!(error.contains("not a public address"), "{host}: {error}");
    }
    assert_eq!(site.hits(), 0);
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a second loopback address")]
async fn each_redirect_is_checked_and_a_name_is_connected_to_as_it_was_checked() {
    let outer = Site::start(OUTER, 0).await;
    let port = outer.port;
    let inner = Site::start("127.0.0.2", port).await;
    let changing = Mutex::new(OUTER);
    let fetcher = fetcher(is_outer, move |host| match host {
        "outer.test" => vec![OUTER],
        "both.test" => vec![OUTER, "127.0.0.2"],
        "changing.test" => vec![std::mem::replace(&mut *changing.lock().unwrap(), "127.0.0.2")],
        _ => vec!["127.0.0.2"],
    });
    for host in ["inner.test", "both.test", "127.0.0.2", "[::ffff:127.0.0.2]"] {
        let error = fetcher.fetch(&format!("http://outer.test:{port}/to?http://{host}:{port}/")).await.unwrap_err();
        assert!(error.contains("not a public address"), "{host}: {error}");
    }
    let text = fetcher.fetch(&format!("http://outer.test:{port}/to?http://changing.test:{port}/")).await.unwrap();
    assert_eq!(text, format!("Address: http://changing.test:{port}/\n\nthe page"));
    assert_eq!((outer.hits(), inner.hits()), (1, 0));
}

#[tokio::test]
async fn what_cannot_be_fetched_says_why() {
    let site = Site::start(OUTER, 0).await;
    let fetcher = fetcher(is_outer, |_| vec![OUTER]);
    for (path, words) in [
        ("loop", "more than 10 times"),
        ("large", "larger than 8 MiB"),
        ("absent", "HTTP 404"),
        ("to?file:///absent", "only http and https"),
    ] {
        let error = fetcher.fetch(&format!("http://outer.test:{}/{path}", site.port)).await.unwrap_err();
        assert!(error.contains(words), "{path}: {error}");
    }
}

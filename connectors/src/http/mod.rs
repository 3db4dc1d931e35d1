//! The one HTTP layer under every hosted board.

/// The start of every HTTP client in the product: TLS is set up, and no redirect can carry a key to another host.
pub fn client_builder() -> reqwest::ClientBuilder {
    // Fails only when a provider is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder()
        .user_agent(concat!("kanbridge/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
}

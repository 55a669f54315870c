//! Sees each connection that a client opens: for how many it may hold, and for whether a request had a new one.

use std::{
    cell::Cell,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use tower::{BoxError, Service};

use super::route::Route;

tokio::task_local! {
    static CONNECTED: Cell<bool>;
}

/// What the request gives, and whether it went on a connection that was opened for it.
pub async fn noting_connection<T>(request: impl Future<Output = T>) -> (T, bool) {
    CONNECTED.scope(Cell::new(false), async { (request.await, CONNECTED.with(Cell::get)) }).await
}

#[derive(Default)]
pub struct Tally {
    /// Under way.
    pub requests: AtomicUsize,
    /// At most this many are open. reqwest does not tell when one closes.
    pub connections: AtomicUsize,
}

#[derive(Clone)]
pub struct Watch<S> {
    pub inner: S,
    pub tally: Arc<Tally>,
    /// The name that a proxy will be asked for.
    pub screen: Option<(Arc<Route>, Arc<str>)>,
}

impl<S, Place> Service<Place> for Watch<S>
where
    S: Service<Place, Error = BoxError, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<S::Response, BoxError>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, place: Place) -> Self::Future {
        let (connecting, tally, screen) = (self.inner.call(place), self.tally.clone(), self.screen.clone());
        // A client connects only when it has no idle connection, so each one that it has is a request's.
        tally.connections.store(tally.requests.load(Relaxed), Relaxed);
        Box::pin(async move {
            if let Some((route, name)) = screen {
                route.screen(&name).await?;
            }
            let connection = connecting.await?;
            // Its request has taken another connection that came free, and this one was finished in the background.
            if CONNECTED.try_with(|connected| connected.set(true)).is_err() {
                tally.connections.fetch_add(1, Relaxed);
            }
            Ok(connection)
        })
    }
}

//! Sees each connection that a client opens: for how many it may hold, and for whether a request had a new one.
//!
//! A request that finds no idle connection starts one, and takes whichever comes first: that one, or another that comes
//! free. hyper then finishes the spare one in the background. The next request waits for a spare rather than start its
//! own, or an endpoint that is slow to connect would get a connection for each request.

use std::{
    cell::Cell,
    future::poll_fn,
    pin::pin,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::{
    sync::oneshot::{self, error::TryRecvError},
    time::sleep,
};
use tower::{BoxError, Service, ServiceExt};

use super::route::Route;

/// For hyper to give a new connection to a request that waits.
const HAND_OVER: Duration = Duration::from_millis(1);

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
    /// Each ends with a spare connection's handshake. One that a request waits for is taken out.
    spares: Mutex<Vec<oneshot::Receiver<()>>>,
}

impl Tally {
    fn spares(&self) -> MutexGuard<'_, Vec<oneshot::Receiver<()>>> {
        let mut spares = self.spares.lock().unwrap_or_else(PoisonError::into_inner);
        spares.retain_mut(|spare| spare.try_recv() == Err(TryRecvError::Empty));
        spares
    }

    /// False if the request has got a connection meanwhile.
    async fn wait_for_a_spare(&self) -> bool {
        let Some(mut spare) = self.spares().pop() else { return true };
        if while_wanted(&mut spare).await.is_none() {
            self.spares().push(spare);
            return false;
        }
        while_wanted(&mut pin!(sleep(HAND_OVER))).await.is_some()
    }
}

/// `None` once hyper has moved the work out of its request, into the background.
async fn while_wanted<F: Future + Unpin>(work: &mut F) -> Option<F::Output> {
    poll_fn(|context| CONNECTED.try_with(|_| ()).map_or(Poll::Ready(None), |()| work.poll_unpin(context).map(Some)))
        .await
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
    S: Service<Place, Error = BoxError, Future: Send> + Clone + Send + 'static,
    Place: Send + 'static,
{
    type Response = S::Response;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<S::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, place: Place) -> Self::Future {
        let Self { inner, tally, screen } = self.clone();
        // A client connects only when it has no idle connection, so each one that it has is a request's.
        tally.connections.store(tally.requests.load(Relaxed), Relaxed);
        Box::pin(async move {
            if !tally.wait_for_a_spare().await {
                return Err("the connection is no longer needed".into());
            }
            let mut connecting = pin!(async {
                if let Some((route, name)) = screen {
                    route.screen(&name).await?;
                }
                inner.oneshot(place).await
            });
            if let Some(connected) = while_wanted(&mut connecting).await {
                CONNECTED.with(|connected| connected.set(true));
                return connected;
            }
            let (_until_it_ends, spare) = oneshot::channel();
            tally.spares().push(spare);
            connecting.await.inspect(|_| _ = tally.connections.fetch_add(1, Relaxed))
        })
    }
}

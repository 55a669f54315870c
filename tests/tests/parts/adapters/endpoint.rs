//! A loopback server that speaks HTTP by hand, so that it can also misbehave.

use std::{
    net::SocketAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use axum::http::{HeaderMap, HeaderName};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::{JoinHandle, JoinSet},
};

#[derive(Clone, Debug)]
pub struct Received {
    pub method: String,
    pub path: String,
    pub headers: HeaderMap,
    /// The request line and the headers, as they came.
    pub head: String,
    pub body: String,
}

impl Received {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn form(&self) -> Value {
        let url = reqwest::Url::parse(&format!("http://form.test/?{}", self.body)).unwrap();
        url.query_pairs().collect()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

#[derive(Default)]
struct Log {
    requests: Mutex<Vec<Received>>,
    accepted: AtomicUsize,
    ended: AtomicUsize,
}

/// The server's side of one connection.
pub struct Peer<S = TcpStream> {
    pub stream: S,
    /// How many connections came before this one.
    pub number: usize,
    log: Arc<Log>,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Peer<S> {
    /// The next request, whole. `None` once the client has hung up.
    pub async fn read(&mut self) -> Option<Received> {
        let mut reader = BufReader::new(&mut self.stream);
        let mut lines = Vec::new();
        while lines.last().is_none_or(|line| line != "\r\n") {
            let mut line = String::new();
            reader.read_line(&mut line).await.ok().filter(|bytes| *bytes > 0)?;
            lines.push(line);
        }
        let fields = lines[1..].iter().filter_map(|line| line.split_once(':'));
        let headers: HeaderMap =
            fields.map(|(name, value)| (name.parse::<HeaderName>().unwrap(), value.trim().parse().unwrap())).collect();
        let mut body =
            vec![0; headers.get("content-length").map_or(0, |length| length.to_str().unwrap().parse().unwrap())];
        reader.read_exact(&mut body).await.ok()?;
        let mut start = lines[0].split(' ').map(String::from);
        let received = Received {
            method: start.next()?,
            path: start.next()?,
            headers,
            head: lines.concat(),
            body: String::from_utf8(body).unwrap(),
        };
        self.log.requests.lock().unwrap().push(received.clone());
        Some(received)
    }

    /// False if the client has hung up.
    pub async fn write(&mut self, bytes: impl AsRef<[u8]>) -> bool {
        self.stream.write_all(bytes.as_ref()).await.is_ok() && self.stream.flush().await.is_ok()
    }

    pub async fn answer_one(&mut self) {
        self.read().await;
        self.write(reply(200, "")).await;
    }

    pub async fn answer_all(&mut self, answer: impl Fn(&Received) -> String) {
        while let Some(request) = self.read().await {
            self.write(answer(&request)).await;
        }
    }
}

impl Peer {
    pub fn reset(self) {
        self.stream.set_zero_linger().unwrap();
    }

    /// Waits for the first byte of a request, and leaves it unread.
    pub async fn knock(&self) {
        self.stream.peek(&mut [0]).await.unwrap();
    }

    pub async fn secured(
        self,
        tls: &tokio_rustls::TlsAcceptor,
    ) -> Option<Peer<tokio_rustls::server::TlsStream<TcpStream>>> {
        Some(Peer { stream: tls.accept(self.stream).await.ok()?, number: self.number, log: self.log })
    }
}

pub struct Endpoint {
    pub address: SocketAddr,
    log: Arc<Log>,
    task: JoinHandle<()>,
}

impl Endpoint {
    /// Runs `script` on each connection.
    pub async fn scripted<F>(script: impl Fn(Peer) -> F + Send + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, log) = (listener.local_addr().unwrap(), Arc::<Log>::default());
        let shared = log.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let log = shared.clone();
                let run = script(Peer { stream, number: log.accepted.fetch_add(1, SeqCst), log: log.clone() });
                connections.spawn(async move {
                    run.await;
                    log.ended.fetch_add(1, SeqCst);
                });
            }
        });
        Self { address, log, task }
    }

    /// A well-behaved server.
    pub async fn answering(answer: impl Fn(&Received) -> String + Send + Sync + 'static) -> Self {
        let answer = Arc::new(answer);
        Self::scripted(move |mut peer| {
            let answer = answer.clone();
            async move { peer.answer_all(&*answer).await }
        })
        .await
    }

    pub async fn always(answer: String) -> Self {
        Self::answering(move |_| answer.clone()).await
    }

    /// Answers one request on each connection with these bytes, and hangs up.
    pub async fn once(bytes: impl Into<Vec<u8>>) -> Self {
        let bytes = bytes.into();
        Self::scripted(move |mut peer| {
            let bytes = bytes.clone();
            async move {
                peer.read().await;
                peer.write(bytes).await;
            }
        })
        .await
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn requests(&self) -> Vec<Received> {
        self.log.requests.lock().unwrap().clone()
    }

    pub fn last(&self) -> Received {
        self.requests().pop().expect("a request")
    }

    pub fn connections(&self) -> usize {
        self.log.accepted.load(SeqCst)
    }

    pub async fn until_open(&self, most: usize) {
        let settled = async {
            while self.connections() - self.log.ended.load(SeqCst) > most {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(20), settled).await.expect("connections were left open");
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub fn reply(status: u16, body: &str) -> String {
    reply_with(status, "", body)
}

pub fn reply_with(status: u16, header: &str, body: &str) -> String {
    let header = if header.is_empty() { String::new() } else { format!("{header}\r\n") };
    format!("HTTP/1.1 {status} X\r\n{header}content-length: {}\r\n\r\n{body}", body.len())
}

//! A customer's endpoint on loopback. It speaks HTTP by hand, so that it can also misbehave.

use std::{
    collections::BTreeMap,
    fmt,
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::http::{HeaderMap, HeaderName};
use serde_json::Value;

use super::until;

#[derive(Clone)]
pub struct Request {
    pub at: Instant,
    pub method: String,
    pub target: String,
    pub headers: HeaderMap,
    pub body: String,
    /// Its `webhook-id`.
    pub id: String,
    /// Its place among the requests with that id, from 1.
    pub nth: usize,
    /// The status that it got, once it has.
    pub answered: Option<u16>,
}

pub enum Reply {
    Whole {
        status: u16,
        headers: String,
        body: String,
    },
    /// Closes the connection without a word.
    HangUp,
    /// 200, and then a byte a second for ever.
    Drip,
}

type Answer = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

#[derive(Clone)]
pub struct Endpoint {
    address: SocketAddr,
    answer: Arc<Mutex<Answer>>,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Reply {
    pub fn status(status: u16) -> Self {
        Self::body(status, "")
    }

    pub fn body(status: u16, body: &str) -> Self {
        Self::Whole { status, headers: String::new(), body: body.into() }
    }

    pub fn header(status: u16, name: &str, value: &str) -> Self {
        Self::Whole { status, headers: format!("{name}: {value}\r\n"), body: String::new() }
    }
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    /// By the verifier that the Standard Webhooks project publishes.
    pub fn is_signed_with(&self, secret: &str) -> bool {
        standardwebhooks::Webhook::new(secret).unwrap().verify(self.body.as_bytes(), &self.headers).is_ok()
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {} #{} {:?} {:.200}", self.method, self.target, self.id, self.nth, self.answered, self.body)
    }
}

impl Endpoint {
    pub fn healthy() -> Self {
        Self::answering(|_| Reply::status(200))
    }

    pub fn answering(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let answer: Answer = Arc::new(answer);
        let endpoint =
            Self { address: listener.local_addr().unwrap(), answer: Arc::new(answer.into()), requests: Arc::default() };
        let server = endpoint.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = server.clone();
                // An error here is a client that went away, which some tests bring about.
                std::thread::spawn(move || server.serve(stream).ok());
            }
        });
        endpoint
    }

    /// From now on it answers 200.
    pub fn mend(&self) {
        *self.answer.lock().unwrap() = Arc::new(|_| Reply::status(200));
    }

    pub fn url(&self, target: &str) -> String {
        format!("http://{}{target}", self.address)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn await_requests(&self, at_least: usize) -> Vec<Request> {
        until(&format!("{at_least} requests"), || self.requests(), |requests| requests.len() >= at_least)
    }

    /// How many requests of each delivery got a 200.
    pub fn accepted(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for request in self.requests().into_iter().filter(|request| request.answered == Some(200)) {
            *counts.entry(request.id).or_default() += 1;
        }
        counts
    }

    /// The `text` of each activity that got a 200, sorted.
    pub fn accepted_texts(&self) -> Vec<String> {
        let accepted = self.requests().into_iter().filter(|request| request.answered == Some(200));
        let mut texts = Vec::from_iter(accepted.map(|request| super::text(&request.json()["text"])));
        texts.sort();
        texts
    }

    #[track_caller]
    pub fn assert_accepted_once(&self, ids: &[String]) {
        assert_eq!(self.accepted(), ids.iter().map(|id| (id.clone(), 1)).collect());
    }

    fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        let mut reader = BufReader::new(stream.try_clone()?);
        loop {
            let (mut request, mut requests) = (read(&mut reader)?, self.requests.lock().unwrap());
            request.nth += requests.iter().filter(|earlier| earlier.id == request.id).count();
            let place = requests.len();
            requests.push(request.clone());
            drop(requests);
            let answer = self.answer.lock().unwrap().clone();
            match answer(&request) {
                Reply::Whole { status, headers, body } => {
                    self.requests.lock().unwrap()[place].answered = Some(status);
                    let reply = format!("HTTP/1.1 {status} \r\n{headers}content-length: {}\r\n\r\n{body}", body.len());
                    stream.write_all(reply.as_bytes())?;
                }
                Reply::HangUp => return Ok(()),
                Reply::Drip => {
                    stream.write_all(b"HTTP/1.1 200 \r\ntransfer-encoding: chunked\r\n\r\n")?;
                    loop {
                        stream.write_all(b"1\r\nx\r\n")?;
                        std::thread::sleep(Duration::from_secs(1));
                    }
                }
            }
        }
    }
}

fn read(reader: &mut BufReader<TcpStream>) -> io::Result<Request> {
    let mut lines = reader.by_ref().lines();
    let mut line = || lines.next().unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()));
    let (first, mut headers) = (line()?, HeaderMap::new());
    while let Some((name, value)) = line()?.split_once(':') {
        headers.append(name.parse::<HeaderName>().unwrap(), value.trim().parse().unwrap());
    }
    let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap()).to_string();
    let mut body = vec![0; header("content-length").parse().unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let mut words = first.split(' ').map(String::from);
    let (method, target, id) = (words.next().unwrap(), words.next().unwrap(), header("webhook-id"));
    let body = String::from_utf8(body).unwrap();
    Ok(Request { at: Instant::now(), method, target, headers, body, id, nth: 1, answered: None })
}

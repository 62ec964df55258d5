//! Blobs and contexts. The Hub, S3 and the cache are tested from Python, beside their servers.

use reelset::{Cell, Context, ErrorKind, Token};

#[test]
fn a_root_resolves_relative_links() {
    let context = Context::new().with_root("data").unwrap();
    let cell = Cell::link("../Cargo.toml");
    assert_eq!(
        cell.open(&context).unwrap().read_all().unwrap(),
        std::fs::read("Cargo.toml").unwrap()
    );
    assert!(cell.resolved(&context).unwrap().path().unwrap().starts_with('/'));
    assert_eq!(Context::new().with_root("no/such/folder").unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn debug_output_holds_no_secret() {
    let token = || Token::Explicit("hf_secret".into());
    let context = Context::new().with_token(token()).with_repo_token("a/b", token());
    let shown = format!("{:?}", context.allow("https://me:secret@host/?secret"));
    assert!(shown.contains("a/b") && !shown.contains("secret"), "{shown}");
}

#[cfg(feature = "remote")]
mod remote {
    use std::io::{BufRead, BufReader, Write};
    use std::net::{TcpListener, TcpStream};
    use std::sync::mpsc;

    use reelset::Cancel;

    use super::*;

    /// Serves "hello" with no ETag, so nothing reaches the user's cache. `on_get` may withhold it.
    fn serve(on_get: impl Fn() -> bool + Send + 'static) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/hello?secret", listener.local_addr().unwrap());
        let answer = move |mut stream: &TcpStream| {
            let lines = BufReader::new(stream).lines().map_while(Result::ok);
            let request: String = lines.take_while(|line| !line.is_empty()).collect();
            let head = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 5\r\n\r\n";
            let body = if request.starts_with("GET") && on_get() { "hello" } else { "" };
            write!(stream, "{head}{body}").unwrap();
        };
        std::thread::spawn(move || {
            listener.incoming().flatten().inspect(answer).collect::<Vec<_>>()
        });
        url
    }

    #[test]
    fn reading_blocks_safely_inside_a_users_runtime() {
        let url = serve(|| true);
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(async {
            let blob = Context::new().open(&url).unwrap();
            assert_eq!(blob.read(1..4).unwrap(), "ell");
            assert!(!format!("{blob:?}").contains("secret"));
        });
    }

    #[test]
    fn cancelling_ends_a_read_that_waits() {
        let (asked, is_asked) = mpsc::channel();
        let url = serve(move || asked.send(()).is_err());
        let cancel = Cancel::new();
        let blob = Context::new().with_cancel(cancel.clone()).open(&url).unwrap();
        let reader = std::thread::spawn(move || blob.read_all());
        is_asked.recv().unwrap();
        cancel.cancel();
        assert_eq!(reader.join().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
    }
}

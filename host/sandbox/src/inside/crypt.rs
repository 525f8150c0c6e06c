//! Stands in for git-crypt as git's filter: it sends a file to the host, and prints the answer.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use crate::layout::PROXY_PORT;

/// `route` says which key to use, and in which direction. The helper starts for each command, so
/// it has no runtime and no HTTP client, and asks in HTTP/1.0, whose reply ends with its connection.
pub fn run(route: &str) -> io::Result<u8> {
    let mut content = Vec::new();
    io::stdin().read_to_end(&mut content)?;
    let mut host = TcpStream::connect((Ipv4Addr::LOCALHOST, PROXY_PORT))?;
    let length = content.len();
    write!(host, "POST /git-crypt/{route} HTTP/1.0\r\ncontent-length: {length}\r\n\r\n")?;
    host.write_all(&content)?;
    let mut reply = BufReader::new(host);
    let head: Vec<String> =
        (&mut reply).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let status = head.into_iter().next().unwrap_or_default();
    if status.split(' ').nth(1) != Some("200") {
        return Err(io::Error::other(format!("git-crypt failed: {status}")));
    }
    io::copy(&mut reply, &mut io::stdout().lock())?;
    io::stdout().flush().map(|()| 0)
}

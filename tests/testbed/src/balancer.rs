//! A stand-in for a Service: one address, whose connections go to each of its endpoints in turn.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
};

use crate::{RUNTIME, block_on};

pub struct Balancer {
    pub port: u16,
    endpoints: Arc<Mutex<Vec<u16>>>,
}

impl Balancer {
    pub fn start() -> Self {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).expect("a free port");
        let balancer = Self { port: listener.local_addr().expect("its address").port(), endpoints: Arc::default() };
        let endpoints = balancer.endpoints.clone();
        RUNTIME.spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let mut endpoints = endpoints.lock();
                let Some(port) = endpoints.pop() else { continue };
                endpoints.insert(0, port);
                tokio::spawn(async move {
                    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
                    client.set_nodelay(true).and(server.set_nodelay(true))?;
                    copy_bidirectional(&mut client, &mut server).await
                });
            }
        });
        balancer
    }

    /// As with kube-proxy, a connection that is open stays with its endpoint.
    pub fn send_to(&self, ports: &[u16]) {
        *self.endpoints.lock() = ports.into();
    }
}

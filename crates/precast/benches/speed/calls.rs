//! Loads that are made of HTTP calls.

use std::{net::SocketAddr, rc::Rc};

use anyhow::Result;
use async_trait::async_trait;

use crate::{
    http::{Call, Connection},
    load::{Client, Load},
};

/// Where clients get their next call.
pub(crate) type Calls = Rc<dyn Fn() -> Option<Rc<Call>>>;

pub(crate) fn at_random(calls: impl IntoIterator<Item = Call>) -> Calls {
    let calls: Vec<Rc<Call>> = calls.into_iter().map(Rc::new).collect();
    Rc::new(move || fastrand::choice(&calls).cloned())
}

/// Each call is changed so that its answer has to come from the store.
pub(crate) fn never_repeating(calls: Calls) -> Calls {
    Rc::new(move || Some(Call::clone(&*calls()?).unique().into()))
}

pub(crate) fn each_once(calls: impl Iterator<Item = Call> + 'static) -> Calls {
    let calls = std::cell::RefCell::new(calls);
    Rc::new(move || calls.borrow_mut().next().map(Rc::new))
}

pub(crate) async fn load(address: SocketAddr, clients: usize, calls: Calls) -> Result<Load> {
    let mut all: Vec<Box<dyn Client>> = Vec::new();
    for _ in 0..clients {
        all.push(Box::new((Connection::open(address).await?, calls.clone())));
    }
    Ok(Load::new(all))
}

#[async_trait(?Send)]
impl Client for (Connection, Calls) {
    async fn work(&mut self) -> Result<bool> {
        let Some(call) = self.1() else { return Ok(false) };
        self.0.send(&call).await.map(|_| true)
    }

    fn body_bytes(&self) -> usize {
        self.0.body_bytes
    }
}

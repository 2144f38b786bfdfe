//! A DNS server with the TXT records of some aliases.

use std::net::SocketAddr;

use hickory_resolver::proto::{
    op::{Message, ResponseCode},
    rr::{RData, Record, rdata::TXT},
};

pub(crate) async fn name_server(records: Vec<(&'static str, String)>) -> SocketAddr {
    let socket = tokio::net::UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let address = socket.local_addr().unwrap();
    tokio::spawn(async move {
        let mut buffer = [0; 1500];
        while let Ok((length, client)) = socket.recv_from(&mut buffer).await {
            let mut message = Message::from_vec(&buffer[..length]).unwrap().into_response();
            let name = message.queries[0].name().clone();
            for (_, text) in records
                .iter()
                .filter(|(alias, _)| name.to_ascii().eq_ignore_ascii_case(&format!("_concrnt.{alias}.")))
            {
                let (start, end) = text.split_at(9);
                message.add_answer(Record::from_rdata(
                    name.clone(),
                    60,
                    RData::TXT(TXT::try_new([start, end].into_iter().map(Vec::from)).unwrap()),
                ));
            }
            if message.answers.is_empty() {
                message.metadata.response_code = ResponseCode::NXDomain;
            }
            socket.send_to(&message.to_vec().unwrap(), client).await.unwrap();
        }
    });
    address
}

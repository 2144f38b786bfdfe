use precast_node::{Action, Actor, AdminRole, Done};

use super::{Server, eventually};

impl Server {
    pub(crate) async fn try_as_operator(&self, action: Action) -> precast_node::Result<Done> {
        let actor = Actor { name: "Olga".into(), role: AdminRole::Operator };
        self.node.administration().perform(&actor, action, "a reason").await
    }

    pub(crate) async fn as_operator(&self, action: Action) -> Done {
        self.try_as_operator(action).await.unwrap()
    }

    pub(crate) async fn jobs_done(&self) {
        eventually(async || self.node.monitoring().state().await.unwrap().jobs == 0).await;
    }
}

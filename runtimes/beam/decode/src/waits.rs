//! The words for what a process waits for.

use vmscope_beam_agent::wire::identity::Identity;
use vmscope_beam_agent::wire::wait::Reason;
use vmscope_model::{Context, Frame, Name, StackId};

use crate::identities::Who;
use crate::natures::Nature;
use crate::output::Output;

/// What a stack says, as it is built from the outside in.
#[derive(Clone, Copy, Default)]
pub struct Standing {
    innermost: Option<Nature>,
    has_own_code: bool,
    depth: u8,
    pub is_ours: bool,
    /// In a captured call, someone waits for the result.
    pub is_captured: bool,
}

impl Standing {
    /// `None` is a marker.
    pub fn within(self, nature: Option<Nature>) -> Self {
        let Some(nature) = nature else { return self };
        Self {
            innermost: Some(nature),
            has_own_code: self.has_own_code || nature == Nature::Own,
            depth: self.depth.saturating_add((nature != Nature::Starter).into()),
            is_ours: self.is_ours || nature == Nature::Ours,
            ..self
        }
    }

    /// Nothing tells a `receive` for a request from one for an answer. It is taken for the first in
    /// a process's outermost function, and in the platform's own processes.
    fn is_idle(self, reason: Reason) -> bool {
        let (is_outermost, is_platform) = (self.depth <= 1, !self.has_own_code);
        match (self.innermost, reason) {
            (Some(Nature::Idling), _) => true,
            (Some(Nature::Socket), _) => false,
            _ if self.is_captured => false,
            (_, Reason::Nothing) => true,
            (_, Reason::Message) => is_outermost || is_platform,
            (_, Reason::Reply | Reason::Port) => is_platform,
            (_, Reason::Call | Reason::Node) => is_outermost && is_platform,
            _ => false,
        }
    }

    /// The activity, and the name of the frame that ends the stack.
    fn words(self, reason: Reason, subject: &[u8]) -> (String, String) {
        let same = |word: &str| (word.into(), word.into());
        let named = |name: String| (name.clone(), format!("waiting for {name}"));
        let any = |noun: &str| (noun.into(), format!("waiting for a {noun}"));
        match reason {
            _ if self.is_idle(reason) => same(Context::IDLE),
            Reason::Suspended => same("suspended"),
            Reason::DirtyIo => named("dirty I/O".into()),
            Reason::Node => named(format!("node {}", String::from_utf8_lossy(subject))),
            Reason::Call => match Identity::read(subject).map(Who::as_called) {
                Some((activity, name)) => (activity, named(name).1),
                None => named("another process".into()),
            },
            Reason::Port => any("port"),
            _ if self.innermost == Some(Nature::Socket) => any("socket"),
            Reason::Timer => any("timer"),
            Reason::Reply => any("reply"),
            _ => any("message"),
        }
    }

    /// The activity, and the stack with a frame on top that says the same.
    pub fn wait(
        self,
        stack: Option<StackId>,
        reason: Reason,
        subject: &[u8],
        out: &mut Output<'_>,
    ) -> (Name, StackId) {
        let (activity, marker) = self.words(reason, subject);
        let marker = Frame::of(out.marker(&marker));
        (Name::new(&activity), out.builder.stack(stack, marker))
    }
}

#[test]
fn a_wait_for_work_is_idle_and_one_for_an_answer_is_not() {
    use Nature::*;
    for (stack, reason, activity) in [
        (&[Starter, Idling][..], Reason::Message, "idle"),
        (&[Starter, Own], Reason::Message, "idle"),
        (&[], Reason::Nothing, "idle"),
        (&[Platform, Platform], Reason::Port, "idle"),
        (&[Own, Own], Reason::Message, "message"),
        (&[Starter, Own], Reason::Reply, "reply"),
        (&[Own], Reason::Timer, "timer"),
        (&[Platform, Socket], Reason::Port, "port"),
        (&[Own, Socket], Reason::Reply, "socket"),
        (&[Starter, Idling, Platform], Reason::Call, "another process"),
    ] {
        let standing = stack.iter().fold(Standing::default(), |it, &next| it.within(Some(next)));
        assert_eq!(standing.words(reason, &[]).0, activity, "{stack:?} {reason:?}");
    }
}

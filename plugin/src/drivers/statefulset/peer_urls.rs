//! What a new member is to be called by its peers.

use etcd_guard_shared::assess::{MemberDetail, Observation};
use etcd_guard_shared::hosts::Host;

/// The pattern of the member list comes first: what a Pod advertises may be a name that only it can resolve.
pub(super) fn of(seen: &Observation, joiner: &Host) -> Option<Vec<String>> {
    let others = || seen.members.iter().filter(|member| member.host.as_ref() != Some(&joiner.name));
    let settings = &joiner.template()?.settings;
    let patterns: Vec<_> = others().filter_map(|member| renamed(seen, member, &joiner.name)).collect();
    let commonest = patterns
        .iter()
        .max_by_key(|urls| (patterns.iter().filter(|it| it == urls).count(), urls.concat().len()));
    let in_list = settings.initial_cluster.iter().filter(|(name, _)| Some(name) == settings.name.as_ref());
    let candidates = [
        commonest.cloned().unwrap_or_default(),
        in_list.map(|(_, url)| url.to_string()).collect(),
        settings.peer_urls.iter().map(ToString::to_string).collect(),
    ];
    let is_taken = |url: &String| others().any(|member| member.listed.peer_urls.contains(url));
    candidates.into_iter().find(|urls| !urls.is_empty() && !urls.iter().any(is_taken))
}

/// For a restored member: the URLs that it has now. A member that is only presumed has those that its Pod advertises.
pub(super) fn kept(seen: &Observation, host: &Host) -> Option<Vec<String>> {
    let settings = &host.template()?.settings;
    let advertised: Vec<_> = settings.peer_urls.iter().map(ToString::to_string).collect();
    let listed =
        seen.member_on(&host.name).and_then(|id| seen.detail(id)).map(|it| it.listed.peer_urls.clone());
    let in_list = settings.initial_cluster.iter().filter(|(name, _)| Some(name) == settings.name.as_ref());
    let candidates = [
        listed.clone().filter(|listed| seen.blind.is_none() || *listed != advertised),
        Some(in_list.map(|(_, url)| url.to_string()).collect()),
        listed,
        of(seen, host),
    ];
    candidates.into_iter().flatten().find(|urls| !urls.is_empty())
}

fn renamed(seen: &Observation, member: &MemberDetail, name: &str) -> Option<Vec<String>> {
    let host = seen.host_of(member.listed.id).filter(|host| !host.is_sibling)?;
    let rename = |url: &String| {
        let (scheme, rest) = url.split_once("://")?;
        let rest = rest.strip_prefix(&host.name).filter(|rest| rest.starts_with(['.', ':', '-']))?;
        Some(format!("{scheme}://{name}{rest}"))
    };
    member.listed.peer_urls.iter().map(rename).collect::<Option<Vec<_>>>().filter(|urls| !urls.is_empty())
}

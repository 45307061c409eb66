//! A StatefulSet and its etcd as they really are, and the line of facts that an observer would gather.

use crate::assess::Observation;
use crate::quorum::majority;

pub(super) const SEATS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct World {
    places: [Place; SEATS],
    pub replicas: usize,
    /// The first so many seats are in the first cluster's member list.
    pub voters: usize,
    /// The first so many are in the template's.
    founders: usize,
    pub says_new: bool,
    pub lacks_config: bool,
    /// All but member 0 refuse the observer's connections.
    is_firewalled: bool,
    second_revision: u64,
    mark: Option<u64>,
    pub has_lost_a_volume: bool,
    faults_left: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Place {
    volume: Volume,
    runs: bool,
    /// Its PVC is not the one that the StatefulSet began with.
    is_newer: bool,
    /// Its member was added to a running cluster, and so has no ID that a bootstrap gives.
    has_joined: bool,
    ledger: Seen,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Volume {
    Empty,
    /// It holds every acknowledged write.
    First,
    Corrupt,
    /// A second bootstrap wrote it.
    Second,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Seen {
    Nowhere,
    OnThisVolume,
    OnAnother,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    Crash(usize),
    Corrupt(usize),
    LoseVolume(usize),
    /// Every member stops, and the PVCs come back with their data under new UIDs.
    Migrate,
    LoseLedger,
    LoseConfig,
    Firewall,
}

const FIRST_REVISION: u64 = 100;

impl Fault {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        let on_seats =
            (0..SEATS).flat_map(|seat| [Self::Crash(seat), Self::Corrupt(seat), Self::LoseVolume(seat)]);
        on_seats.chain([Self::Migrate, Self::LoseLedger, Self::LoseConfig, Self::Firewall])
    }
}

impl World {
    pub(super) fn of(voters: usize, founders: usize, says_new: bool, faults_left: u8) -> Self {
        let places = std::array::from_fn(|seat| {
            let (runs, has_joined) = (seat < voters, seat >= founders);
            let (volume, ledger) =
                if runs { (Volume::First, Seen::OnThisVolume) } else { (Volume::Empty, Seen::Nowhere) };
            Place { volume, runs, is_newer: has_joined || !runs, has_joined, ledger }
        });
        let (lacks_config, is_firewalled, has_lost_a_volume) = (false, false, false);
        let (second_revision, mark) = (1, Some(FIRST_REVISION));
        Self {
            places,
            replicas: voters,
            voters,
            founders,
            says_new,
            lacks_config,
            is_firewalled,
            second_revision,
            mark,
            has_lost_a_volume,
            faults_left,
        }
    }

    pub(super) fn copies(&self) -> usize {
        self.places.iter().filter(|place| place.volume == Volume::First).count()
    }

    pub(super) fn serves(&self, history: Volume) -> bool {
        let size = if history == Volume::First { self.voters } else { self.founders };
        self.places.iter().filter(|place| place.runs && place.volume == history).count() >= majority(size)
    }

    pub(super) fn is_serving_member(&self, seat: usize) -> bool {
        self.places[seat].runs && self.places[seat].volume == Volume::First && self.serves(Volume::First)
    }

    /// Whether a second cluster would start, were every member with the data to pause.
    pub(super) fn may_bootstrap(&self) -> bool {
        let founders = self.places.iter().take(self.founders.min(self.replicas));
        self.says_new
            && founders.filter(|place| matches!(place.volume, Volume::Empty | Volume::Second)).count()
                >= majority(self.founders)
    }

    pub(super) fn will_bootstrap(&self) -> bool {
        self.may_bootstrap()
            && !self.turns_empty_pods_away()
            && self.places.iter().all(|place| place.volume != Volume::Second)
    }

    fn turns_empty_pods_away(&self) -> bool {
        self.places.iter().take(self.founders).any(|place| place.runs && place.volume == Volume::First)
    }

    /// What the kubelet and etcd do unasked.
    pub(super) fn start(mut self, seat: usize) -> Option<Self> {
        let bootstraps = self.says_new && seat < self.founders && !self.turns_empty_pods_away();
        let place = Some(&mut self.places[seat])
            .filter(|place| !place.runs && seat < self.replicas && !self.lacks_config)?;
        match place.volume {
            Volume::First | Volume::Second => {}
            Volume::Empty if bootstraps => {
                // One that had joined now has an ID of which the ledger knows nothing.
                let ledger = if place.has_joined { Seen::Nowhere } else { place.ledger };
                *place = Place { volume: Volume::Second, has_joined: false, ledger, ..*place };
            }
            Volume::Empty | Volume::Corrupt => return None,
        }
        place.runs = true;
        Some(self)
    }

    pub(super) fn overtake(self) -> Option<Self> {
        self.serves(Volume::Second).then_some(Self { second_revision: 2 * FIRST_REVISION, ..self })
    }

    pub(super) fn suffer(mut self, fault: Fault) -> Option<Self> {
        self.faults_left = self.faults_left.checked_sub(1)?;
        match fault {
            Fault::Crash(seat) | Fault::Corrupt(seat) | Fault::LoseVolume(seat) if seat >= self.replicas => {
                return None;
            }
            Fault::Crash(seat) => self.stop(seat),
            Fault::Corrupt(seat) if self.places[seat].volume != Volume::First => return None,
            Fault::Corrupt(seat) => {
                (self.places[seat].volume, self.places[seat].runs) = (Volume::Corrupt, false)
            }
            Fault::LoseVolume(seat) => {
                self.erase(seat);
                self.has_lost_a_volume = true;
            }
            Fault::Migrate => self
                .places
                .iter_mut()
                .for_each(|place| (place.runs, place.ledger) = (false, place.ledger.moved())),
            Fault::LoseLedger => {
                self.places.iter_mut().for_each(|place| place.ledger = Seen::Nowhere);
                self.mark = None;
            }
            Fault::LoseConfig => self.lacks_config = true,
            Fault::Firewall => self.is_firewalled = true,
        }
        Some(self)
    }

    pub(super) fn stop(&mut self, seat: usize) {
        self.places[seat].runs = false;
    }

    pub(super) fn erase(&mut self, seat: usize) {
        let place = &mut self.places[seat];
        *place = Place {
            volume: Volume::Empty,
            runs: false,
            is_newer: true,
            ledger: place.ledger.moved(),
            ..*place
        };
    }

    pub(super) fn rejoin(mut self, seat: usize, donor: usize) -> Option<Self> {
        let volume = self.places[donor].volume;
        self.voters = self.voters.max(seat + 1);
        self.places[seat] =
            Place { volume, runs: true, is_newer: true, has_joined: true, ledger: Seen::OnThisVolume };
        Some(self).filter(|_| !self.lacks_config)
    }

    /// With the ledger as that observation leaves it.
    pub(super) fn noting(mut self, seen: &Observation) -> Self {
        self.mark = seen.ledger.mark.revision;
        for (place, seat) in self.places.iter_mut().zip(&seen.cluster.seats) {
            let volume = seat.member.and_then(|id| seen.ledger.volume_of(id));
            let own = seen.topology.host(&seat.name).and_then(|host| host.disk.uid.as_ref());
            place.ledger = volume
                .map_or(Seen::Nowhere, |_| if volume == own { Seen::OnThisVolume } else { Seen::OnAnother });
        }
        self
    }

    /// In the notation of the tables, with the edit that would make it `proposed`.
    pub(super) fn facts(&self, proposed: &Self, is_plugin: bool) -> String {
        let mut words: Vec<_> = (0..SEATS).map(|seat| self.words(seat, is_plugin)).collect();
        words.push(format!("(parallel) (founders={}) (to-replicas={})", self.founders, proposed.replicas));
        words.extend(self.mark.map(|mark| format!("(mark={mark})")));
        let notes = [
            (!is_plugin, "(webhook)"),
            (!self.says_new, "(flag=--initial-cluster-state=existing)"),
            (!self.says_new && proposed.says_new, "(to-flag=--initial-cluster-state=new)"),
        ];
        words.extend(notes.iter().filter(|(holds, _)| *holds).map(|(_, note)| (*note).to_owned()));
        words.join(" ")
    }

    fn words(&self, seat: usize, is_plugin: bool) -> String {
        let place = &self.places[seat];
        if seat >= self.replicas {
            return "NONE".to_owned();
        }
        let revision = if place.volume == Volume::Second { self.second_revision } else { FIRST_REVISION };
        let lists = if place.volume == Volume::Second { self.founders } else { self.voters };
        let answer = match (place.runs, place.volume) {
            (false, Volume::Empty) if is_plugin => "refuses+crashing+log=bootstrapped".to_owned(),
            (false, Volume::Empty | Volume::Corrupt) => "refuses+crashing".to_owned(),
            (false, _) => "refuses+stopped".to_owned(),
            (true, history) if self.is_firewalled && seat > 0 => {
                if self.serves(history) { "refuses" } else { "refuses+unready" }.to_owned()
            }
            (true, history) if self.serves(history) => {
                format!("up+rev={revision}+reread={revision}+follows={seat}+lists={lists}")
            }
            (true, _) => format!("no-leader+unready+rev={revision}+lists={lists}"),
        };
        // Only a second cluster lists more than the first.
        let is_listed = seat < self.voters || (self.serves(Volume::Second) && seat < self.founders);
        let is_of_first = matches!(place.volume, Volume::First | Volume::Corrupt);
        let is_second_heard = self.serves(Volume::Second)
            && !self.serves(Volume::First)
            && (!self.is_firewalled || (self.places[0].runs && self.places[0].volume == Volume::Second));
        let traits = [
            (place.is_newer && is_of_first, "+pvc=newer"),
            (place.is_newer && !is_of_first, "+pvc=newest"),
            (is_of_first && seat < self.founders && is_second_heard, "+unstarted"),
            (!is_listed, "+unlisted"),
            (is_listed && !place.has_joined, "+bootstrapped"),
            (is_listed && place.ledger == Seen::OnThisVolume, "+seen"),
            (is_listed && place.ledger == Seen::OnAnother, "+seen=other"),
            (self.lacks_config, "+needs-missing"),
        ];
        traits.iter().filter(|(holds, _)| *holds).fold(answer, |words, (_, word)| words + word)
    }
}

impl Seen {
    fn moved(self) -> Self {
        if self == Self::Nowhere { self } else { Self::OnAnother }
    }
}

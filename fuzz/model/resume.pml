/*
 * Recording one A2A task and resuming its stream, for the spin model checker.
 * docs/reviewers/model.md says what this shows, and which code each part stands for.
 *
 * -DROLLBACK         the store may once be restored from a backup
 * -DNO_FENCING       an append checks neither its writer nor the event before it
 * -DNO_RESYNC        a recorder that reconnects does not declare the gap
 * -DEARLY_END        a task is marked as finished before its last event is recorded
 * -DNO_CURSOR_EPOCH  a read checks only the cursor's sequence number
 */
#define STEPS   3 /* that the upstream takes; the last ends the task */
#ifdef ROLLBACK
#define EPOCHS  2
#define BREAKS  0
#else
#define EPOCHS  3 /* times that the lease is taken */
#define BREAKS  1 /* times that the upstream's stream breaks under a live recorder */
#endif
#define ROOM    (STEPS + EPOCHS + BREAKS + 1)

/* An event's sequence number is its index, from 1. parent is only for the checks: the epoch of the event before. */
typedef Event { byte epoch, step, parent; bool resync }

/* Each gateway's feed, and then the store's history. It holds the cursors from first to last. */
typedef History { Event at[ROOM]; byte first, last; bool open, finished }

History history[3];
#define store history[2]

/* The lease. Gateway 0 has just forwarded the message, and taken it. */
byte writer = 1, epochs = 1;
bool held = true, lapsed;

byte emitted, breaks;

/* What must never happen, and one thing that must be possible. */
bool lost, repeated, forked, undeclared, cut_short, recovered;

ltl no_loss        { [] !lost }
ltl no_repeat      { [] !repeated }
ltl no_fork        { [] !forked }
ltl gaps_declared  { [] !undeclared }
ltl ends_whole     { [] !cut_short }
ltl never_recovers { [] !recovered }
ltl all_but_loss   { [] !(repeated || forked || undeclared || cut_short) }
ltl all            { [] !(lost || repeated || forked || undeclared || cut_short) }

inline put(into, e, s, p, r) { into.epoch = e; into.step = s; into.parent = p; into.resync = r }

/* The upstream works on whether or not anyone listens. */
active proctype upstream() {
end:	do
	:: d_step { emitted < STEPS -> emitted++ }
	od
}

/* A lease may lapse at any moment, also under a writer that is only slow. */
active proctype clock() {
end:	do
	:: d_step { held && !lapsed -> lapsed = true }
	od
}

#define feed       history[me]
#define ends_at(e, n) (store.last == (n) && store.at[store.last].epoch == (e))
#define follows    (held && ends_at(after, seq))
#define repeats    (ends_at(epoch, seq + 1) && (held || step == STEPS))
#ifdef NO_FENCING
#define accepted   true
#else
#define accepted   (writer == epoch && (follows || repeats))
#endif
#ifdef EARLY_END
#define finishes   (emitted == STEPS)
#else
#define finishes   (step == STEPS)
#endif
#ifdef NO_RESYNC
#define marked     false
#else
#define marked     gap
#endif

active [2] proctype gateway() {
	byte me = _pid % 2, i;
	byte epoch = (me == 0 -> 1 : 0);
	byte after, seq; /* the cursor at which this writer left the history */
	byte step;       /* the latest that it has from the upstream */
	bool gap;

	if
	:: me == 0 -> goto listen
	:: else
	fi;

end_idle: /* It takes over an orphan, under a new epoch. */
	atomic {
		(!held || lapsed) && !store.finished && epochs < EPOCHS ->
		epochs++; epoch = epochs; writer = epoch; held = true; lapsed = false;
		seq = store.last; after = store.at[seq].epoch
	};

reconnect: /* A subscription starts with the whole task as it stands. */
	if
	:: d_step { emitted > 0 -> step = emitted; gap = true }; goto append
	:: goto stop
	fi;

listen:
	if
	:: d_step { step < emitted -> step++ }
	:: d_step { breaks < BREAKS -> breaks++ }; goto reconnect
	:: goto stop
	fi;

append: /* One atomic script. The task's last event also releases the lease. */
	if
	:: d_step {
		accepted ->
		lost = lost || store.last > seq && !ends_at(epoch, seq + 1);
		store.last = seq + 1; put(store.at[seq + 1], epoch, step, after, marked);
		store.finished = finishes; held = held && !store.finished
	   }
	:: goto stop /* refused, or crashed before the write */
	fi;

	if
	:: goto append /* the reply is lost, so the same write is sent again */
	:: goto stop   /* crashed after the write */
	:: d_step { /* committed, and only then shown to this gateway's readers */
		if
		:: !feed.open -> feed.open = true; feed.first = seq; feed.at[seq].epoch = after
		:: else
		fi;
		seq++; feed.last = seq; put(feed.at[seq], epoch, step, after, marked);
		after = epoch; gap = false
	   }
	fi;
	if
	:: step < STEPS -> goto listen
	:: else
	fi;

stop: /* A crash, a refusal and the task's end all leave nothing in memory. */
	atomic {
		for (i : 0 .. ROOM - 1) { put(feed.at[i], 0, 0, 0, false) }
		i = 0; feed.open = false; feed.first = 0; feed.last = 0;
		epoch = 0; after = 0; seq = 0; step = 0; gap = false
	};
	goto end_idle
}

#ifdef NO_CURSOR_EPOCH
#define holds(h) (h.first <= seq && seq <= h.last)
#else
#define holds(h) (h.first <= seq && seq <= h.last && h.at[seq].epoch == epoch)
#endif
#define next(h) h.at[seq + 1]

inline receive(h) {
	lost = lost || seq >= store.last || next(store).epoch != next(h).epoch;
	forked = forked || next(h).parent != epoch;
	repeated = repeated || next(h).step < step || next(h).step == step && !next(h).resync;
	undeclared = undeclared || next(h).step > step + 1 && !next(h).resync;
	epoch = next(h).epoch; step = next(h).step; seq++
}

/*
 * The reader keeps only its cursor, and may reconnect to either gateway before each
 * event. If no history holds its cursor it gets no further, which stands for the 410.
 */
active proctype reader() {
	byte epoch, seq, step;
end:	do
	:: d_step { history[0].open && holds(history[0]) && seq < history[0].last -> receive(history[0]) }
	:: d_step { history[1].open && holds(history[1]) && seq < history[1].last -> receive(history[1]) }
	:: d_step { holds(store) && seq < store.last -> receive(store) }
	:: d_step { /* the stream ends "complete" */
		holds(store) && seq == store.last && store.finished ->
		cut_short = (step != STEPS); recovered = (epoch == EPOCHS && seq > 1)
	   };
	   break
	od
}

#ifdef ROLLBACK
active proctype operator() {
	byte last, was_writer;
	bool finished, was_held;
	d_step { last = store.last; finished = store.finished; was_writer = writer; was_held = held };
	d_step {
		lost = lost || store.last > last;
		store.last = last; store.finished = finished; writer = was_writer; held = was_held;
		last = 0; finished = false; was_writer = 0; was_held = false
	}
}
#endif

/* One draft, from its first version to the core. docs/reviewers/model.md explains it. services/payments/rules.go is the code. */

mtype = { OPEN, SUBMITTING, PENDING, SUCCESS, REFUSED, ABORTED, ENDED, NONE, BOOKED };

typedef Draft {
  mtype state = OPEN;
  byte version = 1;
  byte maker, checker;           /* who has approved, or 0 */
  byte maker_saw, checker_saw;   /* the versions that they signed */
  bool claimed, abort;
  byte key
}

Draft d, backup;                 /* the database, and a backup of it */
bool saved, restored;

/* A submission that is on its way. It may arrive at any later time, again, or never. */
typedef Submission { bool sent; byte version, maker, checker, maker_saw, checker_saw }
Submission wire[2];              /* by key. As built, a draft has only the first. */

mtype record[2] = NONE;          /* the core's */
byte record_version[2], bookings;
bool unapproved;

#define at_core (d.state == SUBMITTING || d.state == PENDING)

inline copy(to, from) {
  to.state = from.state; to.version = from.version; to.maker = from.maker; to.checker = from.checker;
  to.maker_saw = from.maker_saw; to.checker_saw = from.checker_saw; to.claimed = from.claimed; to.abort = from.abort; to.key = from.key
}

active proctype agent() {
end: do
  :: atomic { d.state == OPEN && d.version < 3 -> d.version++;
#ifndef KEEP_APPROVALS
       d.maker = 0; d.maker_saw = 0
#endif
     }
  :: atomic { d.state == OPEN -> d.state = ENDED }   /* withdrawn, rejected or expired */
  od
}

#ifdef SAME_PERSON
#define is_another true
#else
#define is_another (d.maker != _pid)
#endif

/* Each of two people may be a maker and a checker. They read a version, and sign it at any later time. */
active [2] proctype person() {
  byte saw;
end: do
  :: saw = d.version
  :: atomic { d.state == OPEN && saw == d.version && d.maker == 0 -> d.maker = _pid; d.maker_saw = saw }
  :: atomic { d.state == OPEN && saw == d.version && d.maker != 0 && is_another -> d.checker = _pid; d.checker_saw = saw; d.state = SUBMITTING }
  od
}

/* A job can die between any two steps, and another then goes on from the database. */
active [2] proctype job() {
  byte k, v;
  mtype told;
end: do
  :: atomic { d.state == SUBMITTING && !d.claimed -> d.claimed = true; k = d.key;
       wire[k].version = d.version; wire[k].maker = d.maker; wire[k].checker = d.checker; wire[k].maker_saw = d.maker_saw; wire[k].checker_saw = d.checker_saw };
     if :: wire[k].sent = true :: skip fi
  :: atomic { d.state == SUBMITTING && d.claimed -> d.state = PENDING }   /* any answer but the core's word, or none */
  :: atomic { at_core -> k = d.key;
       if
       :: d.abort && record[k] == NONE -> told = ABORTED; v = 0;
#ifndef ABORT_NOT_STORED
          record[k] = ABORTED
#endif
       :: else -> told = record[k]; v = record_version[k]
       fi };
     atomic {   /* the answer may be late, or lost */
       if
       :: at_core && told == BOOKED && v == d.version -> d.state = SUCCESS
       :: at_core && told == REFUSED && v == d.version -> d.state = REFUSED
       :: at_core && told == ABORTED -> d.state = ABORTED
#ifdef NOT_FOUND_CLOSES
       :: d.state == PENDING && told == NONE -> d.state = ABORTED
#endif
#ifdef NEW_KEY
       :: d.state == PENDING && told == NONE && d.key == 0 && d.checker != 0 -> d.key = 1; d.claimed = false; d.state = SUBMITTING
#endif
       :: skip
       fi;
       told = 0; k = 0; v = 0 }
  od
}

/* It checks only the key, so that the claims rest on the service alone. */
active [2] proctype core() {
  byte k = _pid % 2;
end: atomic { wire[k].sent && record[k] == NONE -> record_version[k] = wire[k].version;
    if
    :: record[k] = REFUSED
    :: record[k] = BOOKED; bookings++;
       unapproved = wire[k].maker == 0 || wire[k].checker == 0 || wire[k].maker == wire[k].checker ||
         wire[k].maker_saw != wire[k].version || wire[k].checker_saw != wire[k].version
    fi }
}

active proctype operator() {
end: do
  :: atomic { d.state == PENDING -> d.abort = true }
  :: atomic { !saved -> saved = true; copy(backup, d) }
  :: atomic { saved && !restored -> restored = true; copy(d, backup);
#ifndef RESTORE_REOPENS
       if :: d.state == OPEN || d.state == SUBMITTING -> d.state = PENDING :: else fi
#endif
     }
  od
}

bool twice, misclosed, paid;

active proctype auditor() {
end: if
  :: bookings > 1 -> twice = true
  :: d.state == SUCCESS && bookings == 0 || d.state != SUCCESS && d.state != OPEN && !at_core && bookings > 0 -> misclosed = true
  :: d.state == SUCCESS -> paid = true
  fi
}

ltl all { [] !(twice || unapproved || misclosed) }
ltl booked_once { [] !twice }
ltl booked_approved { [] !unapproved }
ltl closed_known { [] !misclosed }
ltl never_paid { [] !paid }

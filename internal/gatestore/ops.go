package gatestore

import (
	"strconv"
	"time"
)

// An Op is one atomic step of the script, and what to do with its answer.
type Op struct {
	args []string
	then func(reply []string)
}

// News is the answer to a [Poll].
type News struct {
	Now     time.Time // by Valkey's clock
	Joined  bool      // Valkey did not know this replica: it is new, or Valkey has lost its data
	Live    int       // replicas that have polled in the last second or so
	Silent  int       // replicas that stopped without leaving: they crashed, or cannot reach Valkey
	Rank    int       // this replica's place among the live, from zero
	Changed []Record
}

// Poll notes that a replica is alive, and asks for the records that have
// changed since a time by Valkey's clock. The zero time asks for all.
func Poll(replica string, since time.Time, then func(News)) Op {
	return Op{[]string{"poll", replica, format(max(since.UnixMilli(), 0))}, func(reply []string) {
		news := News{
			Now: time.UnixMicro(parse(reply[0])), Joined: reply[1] == "1",
			Live: int(parse(reply[2])), Silent: int(parse(reply[3])), Rank: int(parse(reply[4])),
		}
		for rest := reply[5:]; len(rest) > 0; rest = rest[2:] {
			news.Changed = append(news.Changed, parseRecord(rest[0], rest[1]))
		}
		then(news)
	}}
}

// Leave removes a replica.
func Leave(replica string) Op { return Op{[]string{"leave", replica}, func([]string) {}} }

// Swap replaces a suspension's record with value, unless another has replaced
// it first. It answers with the record that is then stored.
func Swap(old Record, value string, then func(Record)) Op {
	return Op{[]string{"swap", old.Engine, old.Value, value}, func(reply []string) {
		then(Record{Suspended, old.Engine, reply[0]})
	}}
}

// Queue says that a replica has just found a queue at an engine.
func Queue(name string) Op { return Op{[]string{"queue", name}, func([]string) {}} }

// Streak says how many of a replica's calls to an engine have failed since the
// last that succeeded. It answers with the sum over all replicas.
func Streak(name, replica string, failures int, then func(sum int)) Op {
	return Op{[]string{"streak", name, replica, strconv.Itoa(failures)}, func(reply []string) { then(int(parse(reply[0]))) }}
}

// Turn asks for an engine's next turn, where turns are interval apart. It
// answers with the wait for that turn, which is at least earliest, and takes
// the turn unless the wait is longer than latest.
func Turn(name string, interval, earliest, latest time.Duration, then func(wait time.Duration, taken bool)) Op {
	micros := func(d time.Duration) string { return format(d.Microseconds()) }
	return Op{[]string{"turn", name, micros(interval), micros(earliest), micros(latest)}, func(reply []string) {
		then(time.Duration(parse(reply[0]))*time.Microsecond, reply[1] == "1")
	}}
}

// An Account is what one replica knows of a quota.
type Account struct {
	Kind    Kind
	Limit   int64
	Resets  time.Time // the end of the period that the replica takes to be the current one
	Since   time.Time // of the record from which Used comes
	Used    int64     // as Valkey last told it, which mends a count that a failover has set back
	Lost    int64     // Used, of an earlier record that Valkey has lost
	Owed    int64     // calls made since, of which Valkey has not heard
	Reserve int64     // calls to leave for other replicas
}

// Charge brings an engine's quotas up to date with the accounts, and then
// charges calls to all of them, or to none if any has too few left.
func Charge(name string, calls int64, accounts []Account, then func(charged bool, quotas []Quota)) Op {
	args := []string{"charge", format(calls)}
	for _, a := range accounts {
		args = append(args, field(a.Kind, name), format(a.Limit), format(a.Resets.UnixMilli()),
			format(a.Since.UnixMilli()), format(a.Used), format(a.Lost), format(a.Owed), format(a.Reserve))
	}
	return Op{args, func(reply []string) {
		var quotas []Quota
		for _, value := range reply[1:] {
			quotas = append(quotas, Record{Value: value}.Quota())
		}
		then(reply[0] == "1", quotas)
	}}
}

func format(n int64) string { return strconv.FormatInt(n, 10) }

// parse reads a number that the script has formatted.
func parse(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

// Package fusion measures package fanout through the public API: what learning
// from clicks gains, and how soon agreement finds a fault. The runs and judgments
// are real; the clicks and faults are simulated.
//
//	GOWORK=off go test ./fusion -v -timeout 0 -runs DIR
//
// DIR holds a folder for each collection, with qrels.txt and runs/*.txt in the
// formats of trec_eval. TestLearning needs valkey-server on PATH.
package fusion

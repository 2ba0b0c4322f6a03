package topic

import "strings"

// stopWords holds, folded, the words that nearly any page in a language has, and
// those of nearly any link. A word that is only common in another language is
// lost as a term, which accuses no page.
var stopWords = func() map[string]bool {
	words := make(map[string]bool)
	for _, list := range [...]string{
		"http https www com org net edu gov co html",
		`about all an and any are as at be but by can do does for from has have how if in into is it its me my no not of
		on or our so than that the their there these they this to was we were what when where which who why will with you your`,
		"am auf aus bei das dem den der des die ein eine fur im ist mit nicht und von wie zu zum zur", // German
		"au aux avec ce dans du en est et la le les ne par pas pour qui sur un une",                   // French
		"al como con de del el es las lo los para por que se su una",                                  // Spanish
		"ao da dos em na os um uma",           // Portuguese
		"che dei della di il non per",         // Italian
		"een het met op te van voor",          // Dutch
		"att av er ett och og pa som til vad", // Swedish, Danish and Norwegian
		"czy dla jak jest nie od sie",         // Polish
		"bir bu icin ile ve",                  // Turkish
		"apa dan dari untuk yang",             // Indonesian
		"और का की के को में से है",            // Hindi
		"如何 怎么 怎样 什么 可以 一个",                   // Chinese
		"для до за из как на не от по что",    // Russian
		"الي علي عن في ما من",                 // Arabic
	} {
		for word := range strings.FieldsSeq(list) {
			words[word] = true
		}
	}
	return words
}()

func isStopWord(word []byte) bool { return stopWords[string(word)] }

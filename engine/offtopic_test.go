package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/otelsearch/otelsearch/engine"
)

func offTopic(query string, results ...engine.Result) bool {
	return engine.Describe(engine.Query{Text: query}, engine.Response{Results: results}).OffTopic
}

func TestOffTopicFindsMentions(t *testing.T) {
	for _, c := range []struct{ query, related, unrelated string }{
		{"Valkey cluster", "Scaling VALKEY", "Ten easy dinners"},
		{"running shoes", "Best runners of the year", "Tax forms"},
		{"how to learn the piano", "Piano lessons", "How to get to the airport"},
		{"go", "The Go language", "An algorithm"},
		{`title:"http/2" +push`, "Server push", "Garden sheds"},
		{"cafe", "Café Müller", "Tea rooms"},
		{"ŁÓDŹ", "Lodz travel", "Warsaw"},
		{"žižek", "Zizek", "Kant"},
		{"e\u0301cole", "École", "Lycée"},
		{"İSTANBUL", "istanbul", "Ankara"},
		{"погода в Москве", "МОСКВА сегодня", "Рецепт борща"},
		{"ёлка", "Елка", "Сосна"},
		{"οδός", "ΟΔΟΣ", "Θάλασσα"},
		{"كتاب", "الكِتَاب الجديد", "طقس اليوم"},
		{"मौसम", "आज का मौसम", "क्रिकेट स्कोर"},
		{"北京天气预报", "今日天气晴", "红烧肉的做法"},
		{"猫", "小猫图片", "小狗图片"},
		{"東京のラーメン", "おすすめラーメン店", "株価の推移"},
		{"iphone手机", "新款iPhone发布", "红烧肉"},
		{"ｇｏｌａｎｇ", "Golang", "Rust"},
		{"서울의 날씨는", "오늘 날씨", "김치 만들기"},
		{"อากาศวันนี้", "พยากรณ์อากาศ", "สูตรต้มยำ"},
	} {
		if offTopic(c.query, engine.Result{Title: c.unrelated}, engine.Result{Snippet: c.related}) {
			t.Errorf("%q is off topic for %q", c.related, c.query)
		}
		if !offTopic(c.query, engine.Result{Title: c.unrelated, URL: "https://x.test/1"}) {
			t.Errorf("%q is on topic for %q", c.unrelated, c.query)
		}
	}
}

func TestOffTopicOnFullPages(t *testing.T) {
	for _, c := range []struct {
		query, title, url string
		want              bool
	}{
		{"recetas de cocina", "Centro de ayuda", "", true},
		{"weather paris", "Weather: its meaning", "", true},
		{"best laptops", "Laptops compared", "", false},
		{"pyhton tutoral", "The Python tutorial", "", false},
		{"strasse", "Straße", "", false},
		{"rfc 91100", "RFC 91101", "", true},
		{"jaguar -car", "Used car sales", "", true},
		{"jaguar -car", "The jaguar's habitat", "", false},
		{"std::vector", "vector", "", false},
		{"rye starter", "Payroll", "https://x.test/find/rye+starter/1", true},
		{"rye starter", "Payroll", "https://x.test/find/rye%20starter", true},
		{"rye starter", "Recipe", "https://x.test/rye-starter?from=feed", false},
	} {
		if got := offTopic(c.query, slices.Repeat([]engine.Result{{Title: c.title, URL: c.url}}, 10)...); got != c.want {
			t.Errorf("%q at %q: off topic = %v for %q", c.title, c.url, got, c.query)
		}
	}
	for _, query := range []string{"valkey", "valkey cluster failover"} {
		if offTopic(query, append(slices.Repeat([]engine.Result{{Title: "Sheds"}}, 9), engine.Result{Title: query})...) {
			t.Errorf("a page with one exact hit for %q is off topic", query)
		}
	}
}

func TestOffTopicNeedsSomethingToCompare(t *testing.T) {
	for _, query := range []string{"", "*", "c++", "the who", "🙂", "\xff\xfe"} {
		if offTopic(query, engine.Result{Title: "Garden sheds"}) {
			t.Errorf("query %q has no term, yet the answer is off topic", query)
		}
	}
	if offTopic("valkey") || offTopic("valkey", engine.Result{URL: "doc:17"}) {
		t.Error("an answer without text is off topic")
	}
	if offTopic("valkey", engine.Result{Title: "Home", URL: "https://valkey.io"}) {
		t.Error("a mention in the URL does not count")
	}
}

func TestOffTopicReadsOnlyTheTopResults(t *testing.T) {
	var read int
	off := engine.OffTopic("valkey", 1000, func(int) engine.Result {
		read++
		return engine.Result{Snippet: strings.Repeat("x ", 1000) + "valkey"}
	})
	if !off || read != 10 {
		t.Errorf("off topic = %v after %d results, want true after 10", off, read)
	}
}

func TestDescribeDoesNotAllocate(t *testing.T) {
	for _, c := range describeCases() {
		if n := testing.AllocsPerRun(5, func() { engine.Describe(c.query, c.response) }); n != 0 {
			t.Errorf("%s: %v allocations", c.name, n)
		}
	}
}

func FuzzAnswerThatQuotesTheQueryIsOnTopic(f *testing.F) {
	for _, seed := range []string{"go test", "北京 iPhone手机", "e\u0301 ſß", "a\xffbc", "อากาศ", "x猫go"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, query string) {
		if offTopic(query, engine.Result{Title: query}) {
			t.Errorf("%q is off topic for itself", query)
		}
	})
}

type describeCase struct {
	name     string
	query    engine.Query
	response engine.Response
}

func describeCases() []describeCase {
	with := func(name, query string, n int, title, snippet string) describeCase {
		r := engine.Result{URL: "https://example.org/articles/2024/0117", Title: title, Snippet: snippet, Score: 1}
		return describeCase{name, engine.Query{Text: query}, engine.Response{Results: slices.Repeat([]engine.Result{r}, n)}}
	}
	lastIsGood := func(c describeCase) describeCase {
		c.response.Results[9].Title = c.query.Text
		return c
	}
	snippet := strings.Repeat("Ten easy dinners that anyone can make. ", 4)
	return []describeCase{
		with("10", "valkey cluster failover", 10, "How failover works", snippet),
		with("1000", "valkey cluster failover", 1000, "How failover works", snippet),
		with("10_in_snippets", "valkey cluster failover", 10, "Release notes", snippet+"A cluster now survives a failover."),
		with("10_long_query", "why does my valkey cluster lose writes during a failover when replicas lag behind", 10,
			"Lost writes", snippet+"A cluster may lose them in a failover."),
		lastIsGood(with("10_last_is_good", "valkey cluster failover", 10, "Weeknight meals", snippet)),
		with("10_russian", "погода в Москве на неделю", 10, "Погода в Москве", strings.Repeat("Прогноз на десять дней. ", 6)),
		with("10_chinese", "北京天气预报", 10, "今日北京天气晴", "气温二十度"),
		with("10_off_topic", "valkey cluster failover", 10, "Weeknight meals", snippet),
		with("10_off_topic_russian", "погода в Москве", 10, "Рецепт борща", strings.Repeat("Свёкла, капуста и мясо. ", 6)),
		with("1000_huge_off_topic", strings.Repeat("valkey cluster failover ", 50_000), 1000, "Meals", strings.Repeat(snippet, 5000)),
	}
}

func BenchmarkDescribe(b *testing.B) {
	for _, c := range describeCases() {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				engine.Describe(c.query, c.response)
			}
		})
	}
}

func ExampleOffTopic() {
	type product struct{ Name, Blurb string }

	describe := func(query string, products []product) engine.Outcome {
		return engine.Outcome{
			Results: len(products),
			OffTopic: engine.OffTopic(query, len(products), func(i int) engine.Result {
				return engine.Result{Title: products[i].Name, Snippet: products[i].Blurb}
			}),
		}
	}

	answer := []product{{"Kettle", "Boils a litre in two minutes"}}
	fmt.Println(describe("electric kettles", answer).OffTopic, describe("garden hose", answer).OffTopic)
	// Output: false true
}

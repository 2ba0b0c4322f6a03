package engine_test

import (
	"slices"
	"testing"

	"github.com/otelsearch/otelsearch/engine"
)

// Each case is a query, the title of a good answer, and that of a bad one. They
// are invented, and model-labelled.
var titles = []struct{ query, good, bad string }{
	// Words that are written together or apart.
	{"iphone15", "iPhone 15 review", "Pixel 15 review"},
	{"rtx 4090", "RTX4090 benchmarks", "RTX 3060 benchmarks"},
	{"rtx4090", "GeForce RTX 4090", "GeForce RTX 3060"},
	{"covid19", "COVID-19 vaccines", "Flu vaccines"},
	{"wifi", "Wi-Fi explained", "Wine explained"},
	{"wi-fi", "WiFi explained", "Wine explained"},
	{"ps5", "PS 5 games", "Board games"},
	{"xray", "X-ray imaging", "Ultrasound imaging"},
	{"facebook login", "Log in to Facebook", "Facebook: its history"},
	{"nodejs", "Node.js documentation", "Python documentation"},
	{"note book", "Notebook deals", "Garden deals"},
	{"ReadFile", "os.read_file", "Garden sheds"},
	{"mcdonalds", "McDonald's menu", "Burger menu"},

	// Endings and prefixes.
	{"cats", "Cat breeds", "Dog breeds"},
	{"used cars", "Buy a used car", "Used: its meaning"},
	{"cheap flights", "Find a cheap flight", "Cheap: its meaning"},
	{"цена", "Цены на нефть", "Рецепт борща"},
	{"купить шины", "Купить шину недорого", "Купить: значение слова"},
	{"kawa", "Rodzaje kawy", "Rodzaje herbaty"},
	{"ev fiyatları", "Konut fiyatı ve evler", "Hava durumu"},
	{"helsinki sää", "Sää Helsingissä", "Ruokaohjeet"},
	{"الطقس", "طقس اليوم", "أسعار الذهب"},
	{"الذهب", "سعر ذهب عيار 21", "طقس اليوم"},
	{"مدرسة", "بالمدرسة الجديدة", "أسعار الذهب"},
	{"המלון", "מלון בתל אביב", "מתכון לעוגה"},
	{"ירושלים", "מלונות בירושלים", "מתכון לעוגה"},
	{"l'hôpital", "Hopital de Lyon", "La gare de Lyon"},
	{"서울 맛집", "서울의 맛집을 찾아서", "서울: 낱말의 뜻"},

	// Other spellings of a letter.
	{"Koeln", "Köln", "Berlin"},
	{"Aarhus", "Århus", "Odense"},
	{"smorrebrod", "Smørrebrød", "Pizza"},
	{"ha noi", "Hà Nội", "Sài Gòn"},
	{"hanoi", "Du lịch Hà Nội", "Du lịch Sài Gòn"},
	{"banh mi", "Ba\u0301nh mi\u0300 thi\u0323t", "Cơm tấm"},
	{"ΚΑΙΡΟΣ", "Ο καιρός σήμερα", "Συνταγές"},
	{"ısparta", "ISPARTA", "Ankara"},
	{"שָׁלוֹם", "שלום עולם", "מתכון לעוגה"},
	{"كتاب", "ﻛﺘﺎﺏ", "طقس"},
	{"میخواهم", "می\u200cخواهم", "هوا"},
	{"٢٠٢٦", "تقويم 2026", "تقويم 1999"},
	{"ज़मीन", "जमीन के भाव", "आज का मौसम"},
	{"पानी", "पानी की कमी", "पेन की कीमत"},
	{"ﾗｰﾒﾝ", "ラーメン", "カレー"},

	// Scripts without spaces.
	{"如何学习钢琴", "钢琴入门学习指南", "如何评价这部电视剧"},
	{"東京 天気", "東京の天気予報", "東京の意味"},
	{"ファイル圧縮アプリケーション", "ファイルを圧縮する", "バケーションの予約"},
	{"ร้านอาหารเชียงใหม่", "รวมร้านอาหารอร่อยในเชียงใหม่", "ผลฟุตบอลเมื่อคืน"},

	// Words that say nothing, and orders to the engine.
	{"comment faire du pain", "Recette du pain maison", "Comment regarder la télé"},
	{"jak zrobić na drutach", "Nauka robienia na drutach", "Jak dojechać na lotnisko"},
	{"vad är en kvark", "Kvark", "Vad är klockan"},
	{"site:lemonde.fr", "lemonde.fr", "ouest.fr"},
	{"kubernetes filetype:pdf", "Kubernetes in depth", "Merge PDF files"},
	{"rust lang:en", "Rust in depth", "Garden sheds"},
	{"tulips OR daffodils", "Planting tulips", "Garden sheds"},
	{"https://www.valkey.io/topics", "Valkey topics", "https://www.sheds.io"},
	{"amazon.de", "Amazon", "otto.de"},
	{"python 3", "Python", "Top 3 sheds"},
	{"bbc.co.uk", "BBC Home", "sheds.co.uk"},
}

func TestOffTopicAcrossSpellings(t *testing.T) {
	for _, c := range titles {
		for _, n := range []int{3, 10} {
			if offTopic(c.query, slices.Repeat([]engine.Result{{Title: c.good}}, n)...) {
				t.Errorf("%d of %q are off topic for %q", n, c.good, c.query)
			}
			if !offTopic(c.query, slices.Repeat([]engine.Result{{Title: c.bad}}, n)...) {
				t.Errorf("%d of %q are on topic for %q", n, c.bad, c.query)
			}
		}
	}
}

package money_test

import (
	"math"
	"math/big"
	"strings"
	"testing"

	"countersign/proxy/internal/value/money"
)

func TestMinorNeverRounds(t *testing.T) {
	stripe := money.Currencies{"ISK": 2, "PTS": 1}
	for _, c := range []struct {
		text, code string
		want       int64
		refusal    string
	}{
		{text: "10.25", code: "USD", want: 1025},
		{text: "19.99", code: "usd", want: 1999},
		{text: "10.2500", code: "Usd", want: 1025},
		{text: "1e2", code: "USD", want: 10000},
		{text: "-0.01", code: "USD", want: -1},
		{text: "1000", code: "JPY", want: 1000},
		{text: "1.234", code: "KWD", want: 1234},
		{text: "10.25", code: "bgn", want: 1025},
		{text: "5", code: "isk", want: 500},
		{text: "5", code: "PTS", want: 50},
		{text: "92233720368547758.07", code: "USD", want: math.MaxInt64},
		{text: "92233720368547758.08", code: "USD", refusal: "too large"},
		{text: "10.251", code: "USD", refusal: "2 decimal places"},
		{text: "0.5", code: "JPY", refusal: "0 decimal places"},
		{text: "1.2345", code: "KWD", refusal: "3 decimal places"},
		{text: "1,50", code: "USD", refusal: "not a decimal"},
		{text: "1e999999999", code: "USD", refusal: "not a decimal"},
		{text: "", code: "USD", refusal: "not a decimal"},
		{text: "1", code: "", refusal: "not known"},
		{text: "1", code: "dollars", refusal: "not known"},
	} {
		got, err := stripe.Minor(c.text, c.code)
		if got != c.want || (err == nil) != (c.refusal == "") || (err != nil && !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%q %s: got %d, %v; want %d %s", c.text, c.code, got, err, c.want, c.refusal)
		}
	}
}

// The currency library drops a code when ISO 4217 withdraws it. If this test fails after an upgrade, add
// the code to withdrawnPlaces.
func TestNoCurrencyIsForgotten(t *testing.T) {
	for want, codes := range map[int]string{
		0: `BIF BYR CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF`,
		2: `AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BMD BND BOB BOV BRL BSD BTN BWP BYN BZD CAD CDF CHE CHF
			CHW CNY COP COU CRC CUC CUP CVE CZK DKK DOP DZD EEK EGP ERN ETB EUR FJD FKP GBP GEL GHS GIP GMD GTQ GYD HKD HNL
			HRK HTG HUF IDR ILS INR IRR JMD KES KGS KHR KPW KYD KZT LAK LBP LKR LRD LSL LTL LVL MAD MDL MGA MKD MMK MNT MOP
			MRO MRU MUR MVR MWK MXN MXV MYR MZN NAD NGN NIO NOK NPR NZD PAB PEN PGK PHP PKR PLN QAR RON RSD RUB SAR SBD SCR
			SDG SEK SGD SHP SLE SLL SOS SRD SSP STD STN SVC SYP SZL THB TJS TMT TOP TRY TTD TWD TZS UAH USD USN USS UYU UZS
			VED VEF VES WST XAD XCD XCG YER ZAR ZMK ZMW ZWG ZWL`,
		3: `BHD IQD JOD KWD LYD OMR TND`,
		4: `CLF UYW`,
	} {
		for code := range strings.FieldsSeq(codes) {
			if got, err := money.Currencies(nil).Exponent(code); got != want || err != nil {
				t.Errorf("%s: got %d places, %v; want %d", code, got, err, want)
			}
		}
	}
}

func TestFloorRoundsDown(t *testing.T) {
	for text, want := range map[string]int64{"100.509": 10050, "100.50": 10050, "0.009": 0, "-0.001": -1} {
		if got, err := money.Currencies(nil).Floor(text, "USD"); got != want || err != nil {
			t.Errorf("%s: got %d, %v; want %d", text, got, err, want)
		}
	}
}

func TestAmountsAreWrittenWithAllTheirPlaces(t *testing.T) {
	for want, a := range map[string]money.Amount{
		"10.50 USD": {Minor: 1050, Currency: "USD", Exponent: 2},
		"-0.05 USD": {Minor: -5, Currency: "USD", Exponent: 2},
		"1050 JPY":  {Minor: 1050, Currency: "JPY"},
		"0.001 KWD": {Minor: 1, Currency: "KWD", Exponent: 3},
	} {
		text, err := money.Currencies(nil).Decimal(a.Minor, strings.ToLower(a.Currency))
		if a.String() != want || text+" "+a.Currency != want || err != nil {
			t.Errorf("got %s and %s, %v; want %s", a, text, err, want)
		}
	}
}

func FuzzMinorIsExact(f *testing.F) {
	f.Add("10.25", "usd")
	f.Add("1234e-3", "KWD")
	f.Add("-9223372036854775808", "JPY")
	f.Fuzz(func(t *testing.T, text, code string) {
		var iso money.Currencies
		minor, err := iso.Minor(text, code)
		if err != nil {
			return
		}
		back, err := iso.Decimal(minor, code)
		before, _ := new(big.Rat).SetString(text)
		after, _ := new(big.Rat).SetString(back)
		if floor, _ := iso.Floor(text, code); err != nil || before.Cmp(after) != 0 || floor != minor {
			t.Errorf("%q %q became %d (floor %d), and then %q, %v", text, code, minor, floor, back, err)
		}
	})
}

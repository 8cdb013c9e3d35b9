package sample

import (
	"encoding/json"
	"html/template"
	"net/http"
	"net/url"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/oauth2"
)

var picker = template.Must(template.New("").Parse(`<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>Simulated sign-in</title>
<h1>模拟登录 Simulated sign-in</h1><p>无需密码。It asks for no password.</p>
<ul>{{range $subject, $link := .}}<li><p><a href="{{$link}}">{{$subject}}</a></p></li>{{end}}</ul>`))

// authorize offers a link for each approver in the config. It leads only to the approval page.
func (l login) authorize(w http.ResponseWriter, r *http.Request) {
	payments, asked, links := l.config.Load().Services.Payments, r.URL.Query(), map[string]string{}
	if payments == nil || asked.Get("redirect_uri") != payments.Approval.Origin.JoinPath("callback").String() {
		http.Error(w, "redirect_uri is not the approval page's", http.StatusBadRequest)
		return
	}
	for _, company := range payments.Companies {
		for subject := range company.Approvers {
			code := l.mint("code", map[string]any{"sub": subject, "client": asked.Get("client_id"), "nonce": asked.Get("nonce"), "challenge": asked.Get("code_challenge")})
			links[subject] = asked.Get("redirect_uri") + "?" + url.Values{"code": {code}, "state": {asked.Get("state")}}.Encode()
		}
	}
	if link := links[asked.Get("login_hint")]; link != "" {
		http.Redirect(w, r, link, http.StatusFound)
		return
	}
	_ = picker.Execute(w, links) // the browser may have left
}

func (l login) redeem(w http.ResponseWriter, r *http.Request) {
	var granted struct {
		Subject   string `json:"sub"`
		Client    string `json:"client"`
		Nonce     string `json:"nonce"`
		Challenge string `json:"challenge"`
	}
	code, err := jwt.ParseSigned(r.PostFormValue("code"), []jose.SignatureAlgorithm{jose.EdDSA})
	if err != nil || code.Claims(l.key.Public(), &granted) != nil || granted.Challenge != oauth2.S256ChallengeFromVerifier(r.PostFormValue("code_verifier")) {
		http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
		return
	}
	token := l.mint("JWT", map[string]any{"iss": l.issuer, "aud": granted.Client, "sub": granted.Subject, "nonce": granted.Nonce, "exp": time.Now().Add(time.Minute).Unix()})
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string]string{"access_token": "unused", "token_type": "Bearer", "id_token": token}) // the caller may have left
}

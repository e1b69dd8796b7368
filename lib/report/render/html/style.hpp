#pragma once

namespace profrun::report::html {

inline constexpr const char* style_sheet = R"css(
:root{color-scheme:light dark;--page:#fff;--ink:#1b1f24;--dim:#57606a;--rule:#d8dee4;--card:#f6f8fa;
--line:#0072b2;--bad:#c4320a;--good:#1a7f37;--cool:#e9eef3}
@media (prefers-color-scheme:dark){:root{--page:#14171c;--ink:#e6edf3;--dim:#9aa4af;--rule:#353c45;
--card:#1d2229;--line:#56b4e9;--bad:#ff8a65;--good:#57c27a;--cool:#28303a}}
body{margin:0 auto;padding:20px;max-width:960px;background:var(--page);color:var(--ink);
font:15px/1.45 system-ui,sans-serif;overflow-wrap:anywhere}
h1{font-size:21px;margin:0}h2{font-size:17px;margin:26px 0 4px}h3{font-size:14px;margin:12px 0 2px}
h2::first-letter,summary::first-letter{text-transform:uppercase}
p{margin:6px 0}pre{margin:6px 0 0;white-space:pre-wrap;font-size:13px}
.note{color:var(--dim);font-size:13px}ul{padding-left:20px;margin:8px 0}
.card{display:flex;gap:14px;margin:8px 0;padding:8px 14px;background:var(--card);
border-left:4px solid var(--bad);border-radius:4px}.card.calm{border-color:var(--good)}
.card.plain{border-color:var(--dim)}.card>div{min-width:0}
.cost{flex:none;width:104px;color:var(--dim);font-size:13px}
.cost b{display:block;font-size:24px;color:var(--bad)}
.many{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(400px,100%),1fr));gap:0 20px}
svg{display:block;width:100%;overflow:visible}
text{font-size:12px;fill:var(--dim)}.mid{text-anchor:middle}.end{text-anchor:end}
.grid{stroke:var(--rule)}.non-finite{stroke:var(--bad);stroke-width:2.5}
.line{fill:none;stroke:var(--line);stroke-width:1.8;stroke-linejoin:round;stroke-linecap:round;
background:var(--line)}
.band{fill:var(--line);stroke:var(--line);stroke-linejoin:round;opacity:.35;background:var(--line)}
.key{margin-right:14px;font-size:13px;color:var(--dim);white-space:nowrap;display:inline-block}
.key i{display:inline-block;width:11px;height:11px;margin-right:5px;border-radius:2px}
.window,[class^=heat]{fill:var(--fill);background:var(--fill)}.window{--fill:#e69f0038}
.heat0{--fill:var(--cool)}.heat1{--fill:#fbe8b8}.heat2{--fill:#fbcf7e}.heat3{--fill:#f7a64a}
.heat4{--fill:#ec7527}.heat5{--fill:#cc3d1a}.heat6{--fill:#8f1138}
.flame div{display:flex;flex-wrap:wrap;align-content:start;outline:none;overflow:hidden}
.flame span{width:100%;height:20px;font-size:12px;line-height:19px;text-indent:3px;white-space:nowrap;
overflow:hidden;cursor:pointer;color:#1b1f24;box-shadow:inset -1px -1px var(--page)}
.flame i{font-style:normal;opacity:.7}.flame span:hover,.flame :focus-visible>span{filter:brightness(.88)}
.flame div:focus-within{width:100%!important}
.flame div:focus-within:not(:focus)>div:not(:focus-within){display:none}
.user{background:#f7b35c}.library{background:#b5d3ea}.group{background:#d8dee4}
.scroll{overflow-x:auto}table{border-collapse:collapse;font-size:13px;font-variant-numeric:tabular-nums}
td,th{padding:3px 0 3px 20px;text-align:right;white-space:nowrap;border-bottom:1px solid var(--rule)}
td:first-child,th:first-child{padding-left:0;text-align:left;white-space:normal;min-width:5em}
details{margin:10px 0}summary{cursor:pointer;font-weight:600}
)css";

}  // namespace profrun::report::html

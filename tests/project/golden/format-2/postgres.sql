--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: hyperchart_cache; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.hyperchart_cache (
    key text NOT NULL COLLATE pg_catalog."C",
    used_at bigint NOT NULL,
    size bigint NOT NULL,
    has_files boolean NOT NULL,
    body bytea NOT NULL
);


--
-- Name: hyperchart_cluster; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.hyperchart_cluster (
    id text
);


--
-- Name: hyperchart_facts; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.hyperchart_facts (
    run bigint NOT NULL,
    seq bigint NOT NULL,
    kind text NOT NULL,
    format integer NOT NULL,
    checksum bigint NOT NULL,
    body text NOT NULL
);


--
-- Name: hyperchart_jobs; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.hyperchart_jobs (
    id text NOT NULL COLLATE pg_catalog."C",
    place bigint NOT NULL,
    run bigint NOT NULL,
    invocation bigint NOT NULL,
    since bigint NOT NULL,
    queue text NOT NULL,
    host text,
    losses integer NOT NULL,
    orders text NOT NULL,
    offered_until bigint DEFAULT 0 NOT NULL,
    declined text,
    worker text,
    alive_until bigint,
    cancelled boolean DEFAULT false NOT NULL,
    outcome text
);


--
-- Name: hyperchart_jobs_place_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.hyperchart_jobs ALTER COLUMN place ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.hyperchart_jobs_place_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: hyperchart_mail; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.hyperchart_mail (
    id bigint NOT NULL,
    run bigint NOT NULL,
    at bigint NOT NULL,
    consumed boolean DEFAULT false NOT NULL,
    key bytea,
    body text NOT NULL
);


--
-- Name: hyperchart_mail_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.hyperchart_mail ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.hyperchart_mail_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: hyperchart_path_locks; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.hyperchart_path_locks (
    path text NOT NULL,
    version text NOT NULL,
    holder text NOT NULL,
    alias text NOT NULL,
    process bigint NOT NULL,
    run text NOT NULL,
    state text NOT NULL
);


--
-- Name: hyperchart_path_uses; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.hyperchart_path_uses (
    path text NOT NULL,
    salt text NOT NULL,
    state text NOT NULL,
    made boolean NOT NULL
);


--
-- Name: hyperchart_path_waits; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.hyperchart_path_waits (
    holder text NOT NULL,
    path text NOT NULL,
    process bigint NOT NULL,
    run text NOT NULL,
    name text NOT NULL,
    state text NOT NULL,
    callers text NOT NULL
);


--
-- Name: hyperchart_placements; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.hyperchart_placements (
    run bigint NOT NULL,
    host text,
    project text NOT NULL,
    had_files boolean NOT NULL,
    since bigint NOT NULL,
    offered_epoch bigint DEFAULT 0 NOT NULL,
    offered_until bigint DEFAULT 0 NOT NULL,
    declined text,
    owes_files boolean DEFAULT false NOT NULL,
    delivered bigint DEFAULT 0 NOT NULL
);


--
-- Name: hyperchart_reviews; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.hyperchart_reviews (
    id text NOT NULL COLLATE pg_catalog."C",
    run bigint NOT NULL,
    host text,
    request text NOT NULL,
    open_until bigint NOT NULL,
    taken boolean DEFAULT false NOT NULL,
    outcome text
);


--
-- Name: hyperchart_runs; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.hyperchart_runs (
    number bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    chart text NOT NULL,
    created_at bigint NOT NULL,
    draft boolean NOT NULL,
    parked boolean DEFAULT false NOT NULL,
    epoch bigint DEFAULT 1 NOT NULL,
    seq bigint DEFAULT 0 NOT NULL,
    driver text,
    token bigint,
    server_start bigint,
    wake_at bigint,
    summary text,
    status text,
    status_epoch bigint DEFAULT 0 NOT NULL,
    tags text DEFAULT '{}'::text NOT NULL
);


--
-- Name: hyperchart_runs_number_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.hyperchart_runs ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.hyperchart_runs_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: hyperchart_schema; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.hyperchart_schema (
    version integer NOT NULL
);


--
-- Name: hyperchart_snapshots; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.hyperchart_snapshots (
    run bigint NOT NULL,
    body bytea NOT NULL
);


--
-- Name: hyperchart_tags; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.hyperchart_tags (
    tag text NOT NULL COLLATE pg_catalog."C",
    run bigint NOT NULL
);


--
-- Name: hyperchart_workers; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.hyperchart_workers (
    id text NOT NULL,
    host text NOT NULL,
    queues text[] NOT NULL,
    alive_until bigint NOT NULL
);


--
-- Data for Name: hyperchart_cache; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.hyperchart_cache (key, used_at, size, has_files, body) FROM stdin;
7a445865c7ec92222d63bf0d92f7492d37b163cc5b2e961d5cc3c22cc786c42b	1798617849247	266	t	\\xfa373bae7b226b6579223a2237613434353836356337656339323232326436336266306439326637343932643337623136336363356232653936316435636333633232636337383663343262222c2272756e223a22656469746564222c22637265617465645f6174223a313739383631373834363035342c226576656e74223a22444f4e45222c22617274696661637473223a7b226e6f7465223a7b2270617468223a226e6f74652e747874222c22736861323536223a2261373933376236346238636161353866303337323162623662616366356337386362323335666562653065373062316238346364393935343134363161303865222c2273697a65223a357d7d7d
3fe6b383404e6699c0bbe70ee5666eaaa8cd2269e7995e65836374fe9712225c	1798617849247	161	f	\\x7f49bb787b226b6579223a2233666536623338333430346536363939633062626537306565353636366561616138636432323639653739393565363538333633373466653937313232323563222c2272756e223a22656469746564222c22637265617465645f6174223a313739383631373834363130332c226576656e74223a22444f4e45222c226f7574707574223a2248656c6c6f2c20416e6e204c6565227d
964eba66cc7638ec5e581c5b3533dd30e9938f8614004ea74654ecb58c7bf4e9	1798617849247	157	f	\\x6c3d34307b226b6579223a2239363465626136366363373633386563356535383163356233353333646433306539393338663836313430303465613734363534656362353863376266346539222c2272756e223a22656469746564222c22637265617465645f6174223a313739383631373834363133362c226576656e74223a22444f4e45222c226f7574707574223a2248656c6c6f2c20426f62227d
2cb20c41b501256afef354995863dff792e6a7414fbbdb9ca5e1d2308caa0fd7	1798617851809	156	f	\\xf14045e67b226b6579223a2232636232306334316235303132353661666566333534393935383633646666373932653661373431346662626462396361356531643233303863616130666437222c2272756e223a22726575736564222c22637265617465645f6174223a313739383631373835313739362c226576656e74223a22444f4e45222c226f7574707574223a2248656c6c6f2c204379227d
49c7a0eab6bc9a56184e8031f52c35dfde5864776a3090745f51be245fda65bf	1798617859577	157	f	\\x0e8ef76f7b226b6579223a2234396337613065616236626339613536313834653830333166353263333564666465353836343737366133303930373435663531626532343566646136356266222c2272756e223a22656469746564222c22637265617465645f6174223a313739383631373835393536312c226576656e74223a22444f4e45222c226f7574707574223a2248656c6c6f2c20424f42227d
\.


--
-- Data for Name: hyperchart_cluster; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.hyperchart_cluster (id) FROM stdin;
eb7d4222db56
\.


--
-- Data for Name: hyperchart_facts; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.hyperchart_facts (run, seq, kind, format, checksum, body) FROM stdin;
1	1	run_started	2	2917850562	{"kind":"run_started","seq":1,"at":1798617694122,"pin":{"document":{"id":"merged","initial":"items","states":{"items":{"kind":"map","over":["one","two"],"worktree":true,"initial":"edit","states":{"edit":{"action":{"kind":"function","module":"./steps.py","name":"edit","args":{"text":"${{ item() }}"}},"transitions":{"DONE":"done"}},"done":{"kind":"final"}},"on_done":"done"},"done":{"kind":"final"}}},"directory":"/tmp/golden/postgres/project","file":"/tmp/golden/postgres/project/merged.yaml","sources":{"steps.py:edit":"def edit(text: str, *, delays: tuple[float, ...]=(0.5,)) -> str:\\n    for _, delay in enumerate(delays):\\n        time.sleep(delay)\\n    (hc.context().workdir / 'shared.txt').write_text(f\\"{text!r} {'it' + 's'}\\\\n\\")\\n    return text"},"reach":{"steps.py:edit":{"edit() in steps.py":"fb7251d897203efa031e","the import of hc in steps.py":"76868ae2d3d5b953145b","the import of time in steps.py":"4da6e84e326cded5672d"}},"root":".","dialect":2},"args":{},"workdir":"/tmp/golden/postgres/project","host":"vm","salt":"106e2f88b77dd34d03167440","options":{},"commit":"897894d7b4ee6124d773a1fcb0adc998028a13a3","generated_id":""}
1	2	spawned	2	3917309535	{"kind":"spawned","seq":2,"at":1798617695584,"path":"items","visit":1,"items":{"0":"one","1":"two"}}
1	3	invoked	2	3051518441	{"kind":"invoked","seq":3,"at":1798617695584,"path":"items#0.edit","visit":1,"action":"function","definition":"03082047dd2c71fd4d99","inputs":"5341eae4c30a8ebeaec2"}
1	4	invoked	2	4066234581	{"kind":"invoked","seq":4,"at":1798617695584,"path":"items#1.edit","visit":1,"action":"function","definition":"03082047dd2c71fd4d99","inputs":"f989ac61e37c6579ed1b"}
1	5	claimed	2	4192826569	{"kind":"claimed","seq":5,"at":1798617696906,"path":"items#0.edit","invocation":3,"event":"DONE","output":"one","commit":"93271d8d12a9a55bfe111438ca176c7e9339129b"}
1	6	claimed	2	643267726	{"kind":"claimed","seq":6,"at":1798617697259,"path":"items#1.edit","invocation":4,"event":"DONE","output":"two","commit":"e6805ca9ae9646309639ca24f1fd4c52fb7ce716"}
1	7	merged	2	3574701880	{"kind":"merged","seq":7,"at":1798617698021,"path":"items#0","commit":"09d504476602f63eb84d2c0adee9150d6ab718c4"}
1	8	conflicted	2	973163089	{"kind":"conflicted","seq":8,"at":1798617698891,"path":"items#1","files":["shared.txt"],"commit":"09d504476602f63eb84d2c0adee9150d6ab718c4"}
1	9	run_ended	2	3024826434	{"kind":"run_ended","seq":9,"at":1798617698892,"path":"done","outcome":"complete"}
1	10	notified	2	1996606763	{"kind":"notified","seq":10,"at":1798617698963,"about":9}
2	1	run_started	2	1180001100	{"kind":"run_started","seq":1,"at":1798617711218,"pin":{"document":{"id":"every","output":"${{ join_result_of('items.ask', 'stdout') }}","actor_templates":{"Echo":{"protocol":{"SAY":{"input":{"type":"string"},"reply":{"type":"object"}}},"initial":"idle","states":{"idle":{"kind":"receive","on":{"SAY":"say"}},"say":{"action":{"kind":"script","command":"cat","stdin":"${{ message_input('SAY') }}","exit_events":{"0":"DONE"}},"transitions":{"DONE":"answer"}},"answer":{"kind":"reply","output":"${{ result('say') }}","target":"idle"}}}},"initial":"write","states":{"write":{"action":{"kind":"script","command":"sh","args":["-c","echo été > note.txt"],"artifacts":{"note":"note.txt"}},"validate":{"kind":"script","command":"true"},"transitions":{"DONE":"tamper"}},"tamper":{"action":{"kind":"script","command":"sh","args":["-c","echo other > note.txt"]},"transitions":{"DONE":"flaky"}},"flaky":{"action":{"kind":"script","command":"false","env":{"NOTE":"${{ artifact_of('write') }}"}},"backoff":{"attempts":2,"initial_ms":10},"on_error":"slow","transitions":{"DONE":"slow"}},"slow":{"action":{"kind":"script","command":"sleep","args":[60]},"after":{"delay_ms":100,"target":"crash"},"transitions":{"DONE":"crash"}},"crash":{"action":{"kind":"script","command":"sh","args":["-c","kill -9 $PPID"]},"on_crash":"ask","transitions":{"DONE":"think"}},"think":{"action":{"kind":"agent","name":"thinker","task":"Think."},"transitions":{"DONE":"items"}},"items":{"kind":"map","over":["north","south"],"actors":{"echo":{"template":"Echo","pool":2}},"initial":"ask","states":{"ask":{"kind":"call","to":"echo","event":"SAY","input":"${{ item() }}","target":"done"},"done":{"kind":"final"}},"on_done":"approve"},"approve":{"action":{"kind":"user","prompt":"Which?"},"transitions":{"END":"done","READ":"read"}},"read":{"action":{"kind":"script","command":"sh","args":["-c","cp \\"$NOTE\\" copy.txt"],"env":{"NOTE":"${{ artifact_of('write') }}"}},"transitions":{"DONE":"done"}},"done":{"kind":"final"}}},"directory":"/tmp/golden/postgres/project","file":"/tmp/golden/postgres/project/every.yaml","agents":{"thinker":{"prompt":"You think."}},"reach":{},"root":".","dialect":2},"args":{},"workdir":"/tmp/golden/postgres/project","host":"vm","salt":"154e67d4a7dc35263708bd04","options":{},"generated_id":""}
2	2	invoked	2	3680301889	{"kind":"invoked","seq":2,"at":1798617711462,"path":"write","visit":1,"action":"script","definition":"e4a9abdc5d47d866026f","inputs":"b276863a49ef0fb893b3","guarded":true}
2	3	claimed	2	584605700	{"kind":"claimed","seq":3,"at":1798617711662,"path":"write","invocation":2,"event":"DONE","artifacts":{"note":{"path":"note.txt","sha256":"ac68ea8c75b70bbdab368d1d15defd92dbac45088a633fe8bab3355cb895dd77","size":6}}}
2	4	judged	2	1628871807	{"kind":"judged","seq":4,"at":1798617711751,"path":"write","invocation":2,"ok":true}
2	5	invoked	2	2281452307	{"kind":"invoked","seq":5,"at":1798617711751,"path":"tamper","visit":1,"action":"script","definition":"cad44f67c98d57a2e076","inputs":"4ae4acf2f802f6f5210f"}
2	6	claimed	2	2494334584	{"kind":"claimed","seq":6,"at":1798617711798,"path":"tamper","invocation":5,"event":"DONE"}
2	7	invoked	2	855616191	{"kind":"invoked","seq":7,"at":1798617711798,"path":"flaky","visit":1,"action":"script","definition":"f81e1e5216bf6a661af2","inputs":"786e634149436752820e"}
2	8	file_saved	2	2111853790	{"kind":"file_saved","seq":8,"at":1798617711858,"file":"note.txt","saved_as":"/tmp/golden/postgres/project/.hyperchart/saved/every/pna2o87g/note.txt"}
2	9	deferred	2	2069619174	{"kind":"deferred","seq":9,"at":1798617711908,"path":"flaky","invocation":7,"until":1798617711918,"cause":"backoff","message":"false exited with status 1"}
2	10	restarted	2	1405439026	{"kind":"restarted","seq":10,"at":1798617711919,"path":"flaky","invocation":7}
2	11	failed	2	2519099023	{"kind":"failed","seq":11,"at":1798617712022,"path":"flaky","invocation":7,"code":"SCRIPT_FAILED","message":"false exited with status 1"}
2	12	invoked	2	1153569620	{"kind":"invoked","seq":12,"at":1798617712022,"path":"slow","visit":1,"action":"script","definition":"10be067f1df7722cb047","inputs":"4ae4acf2f802f6f5210f"}
2	13	deadline_passed	2	2817425552	{"kind":"deadline_passed","seq":13,"at":1798617712135,"path":"slow","invocation":12}
2	14	invoked	2	80736308	{"kind":"invoked","seq":14,"at":1798617712125,"path":"crash","visit":1,"action":"script","definition":"a5d121b7ab178a531896","inputs":"4ae4acf2f802f6f5210f"}
2	15	doubted	2	3948183270	{"kind":"doubted","seq":15,"at":1798617720954,"path":"crash","invocation":14}
2	16	notified	2	1786869359	{"kind":"notified","seq":16,"at":1798617720999,"about":15}
2	17	claimed	2	784801748	{"kind":"claimed","seq":17,"at":1798617727305,"path":"crash","invocation":14,"event":"DONE","by":{"gate":15,"who":"author@vm","followed":{"note.txt":"ac68ea8c75b70bbdab368d1d15defd92dbac45088a633fe8bab3355cb895dd77"}}}
2	18	invoked	2	493708726	{"kind":"invoked","seq":18,"at":1798617727404,"path":"think","visit":1,"action":"agent","definition":"b731bfeb6641f5d039a9","inputs":"1acd11b8ce3d6f4f9f2a","text":"Think."}
2	19	steered	2	1378953411	{"kind":"steered","seq":19,"at":1798617739156,"path":"think","invocation":18,"message":"Be brief.","who":"author@vm"}
2	20	spent	2	1086828097	{"kind":"spent","seq":20,"at":1798617742864,"path":"think","invocation":18,"usage":{"model":"openai-chat:scripted","input_tokens":1000,"output_tokens":100,"cost_usd":0.003}}
2	22	claimed	2	1162222977	{"kind":"claimed","seq":22,"at":1798617742974,"path":"think","invocation":18,"event":"DONE"}
2	23	spawned	2	4283645718	{"kind":"spawned","seq":23,"at":1798617742974,"path":"items","visit":1,"items":{"0":"north","1":"south"}}
2	24	actor_created	2	1336673111	{"kind":"actor_created","seq":24,"at":1798617742974,"path":"items#0.@echo","input":{},"workers":2}
2	25	enqueued	2	2563112394	{"kind":"enqueued","seq":25,"at":1798617742974,"path":"items#0.ask","visit":1,"to":"items#0.@echo","event":"SAY","inputs":["north"]}
2	26	actor_created	2	2139408396	{"kind":"actor_created","seq":26,"at":1798617742974,"path":"items#1.@echo","input":{},"workers":2}
2	27	enqueued	2	4162204880	{"kind":"enqueued","seq":27,"at":1798617742974,"path":"items#1.ask","visit":1,"to":"items#1.@echo","event":"SAY","inputs":["south"]}
2	28	accepted	2	336137457	{"kind":"accepted","seq":28,"at":1798617742974,"path":"items#0.@echo","message":"items#0.ask:1:0"}
2	29	accepted	2	4219246522	{"kind":"accepted","seq":29,"at":1798617742974,"path":"items#1.@echo","message":"items#1.ask:1:0"}
2	30	invoked	2	2213259990	{"kind":"invoked","seq":30,"at":1798617742974,"path":"items#0.@echo.$worker-0.say","visit":1,"action":"script","definition":"7f6f4a37bbd6b4270788","inputs":"f8d0a2fa59f85d4cb209"}
2	31	invoked	2	1076383183	{"kind":"invoked","seq":31,"at":1798617742974,"path":"items#1.@echo.$worker-0.say","visit":1,"action":"script","definition":"7f6f4a37bbd6b4270788","inputs":"6c7c61fbc337d1bce464"}
2	36	claimed	2	1380846852	{"kind":"claimed","seq":36,"at":1798617743250,"path":"items#0.@echo.$worker-0.say","invocation":30,"event":"DONE","output":{"exit_code":0,"stdout":"north","stderr":""}}
2	37	replied	2	1937081039	{"kind":"replied","seq":37,"at":1798617743250,"path":"items#0.@echo.$worker-0.answer","message":"items#0.ask:1:0","output":{"exit_code":0,"stdout":"north","stderr":""}}
2	38	actor_closed	2	2695556155	{"kind":"actor_closed","seq":38,"at":1798617743250,"path":"items#0.@echo"}
2	39	actor_stopped	2	3756638643	{"kind":"actor_stopped","seq":39,"at":1798617743250,"path":"items#0.@echo"}
2	40	invoked	2	632386329	{"kind":"invoked","seq":40,"at":1798617743250,"path":"approve","visit":1,"action":"user","definition":"84de975259ec476f23a8","inputs":"fd989629f48e4012b6f9","text":"Which?"}
2	21	spent	2	1420934030	{"kind":"spent","seq":21,"at":1798617742941,"path":"think","invocation":18,"usage":{"model":"openai-chat:scripted","input_tokens":1000,"output_tokens":100,"cost_usd":0.003}}
2	32	claimed	2	3125150982	{"kind":"claimed","seq":32,"at":1798617743228,"path":"items#1.@echo.$worker-0.say","invocation":31,"event":"DONE","output":{"exit_code":0,"stdout":"south","stderr":""}}
2	33	replied	2	3249407683	{"kind":"replied","seq":33,"at":1798617743228,"path":"items#1.@echo.$worker-0.answer","message":"items#1.ask:1:0","output":{"exit_code":0,"stdout":"south","stderr":""}}
2	34	actor_closed	2	1636381744	{"kind":"actor_closed","seq":34,"at":1798617743228,"path":"items#1.@echo"}
2	35	actor_stopped	2	516561336	{"kind":"actor_stopped","seq":35,"at":1798617743228,"path":"items#1.@echo"}
2	41	notified	2	321748194	{"kind":"notified","seq":41,"at":1798617743285,"about":40}
3	1	run_started	2	3263373438	{"kind":"run_started","seq":1,"at":1798617761227,"pin":{"document":{"id":"typed","initial":"first","states":{"first":{"kind":"subchart","chart":{"id":"inner","args":{"code":{"schema":{"title":"Code","type":"string","x-python-type":{"module":"./typed.py","name":"Ticket","field":"code"}}}},"args_schema":{"additionalProperties":false,"properties":{"code":{"title":"Code","type":"string"}},"required":["code"],"title":"Ticket","type":"object","contract":{"id":"Ticket","version":"656ed67c362447deccd5","module":"./typed.py","name":"Ticket"},"x-python-type":{"module":"./typed.py","name":"Ticket"}},"initial":"work","states":{"work":{"action":{"kind":"script","command":"true"},"transitions":{"DONE":"done"}},"done":{"kind":"final"}},"output":{"code":"cd"},"output_schema":{"x-python-type":{"module":"./typed.py","name":"Ticket"}},"base":"."},"args":{"code":"ab"},"on_done":"crash"},"crash":{"action":{"kind":"script","command":"sh","args":["-c","[ -e crashed ] || { touch crashed; kill -9 $PPID; }"]},"transitions":{"DONE":"think"},"on_crash":"ask"},"think":{"action":{"kind":"agent","name":"thinker","task":"Think."},"transitions":{"DONE":"approve"},"backoff":{"attempts":1}},"approve":{"action":{"kind":"user","prompt":"${{ result('first', 'code') }}"},"transitions":{"END":"done"}},"done":{"kind":"final"}},"output":"${{ result('first', 'code') }}"},"directory":"/tmp/golden/postgres/project","file":"/tmp/golden/postgres/project/typed.py","variable":"chart","agents":{"thinker":{"prompt":"You think."}},"reach":{"type typed.py:Ticket":{"class Ticket in typed.py":"c6ad23003133490b95ce","the import of AfterValidator in typed.py":"f28173e8dd54628dcb1b","the import of Annotated in typed.py":"088bdc5c398a4f4ea3ef","the import of BaseModel in typed.py":"a813872a61e5b6ae1fb3"}},"root":".","dialect":2},"args":{},"workdir":"/tmp/golden/postgres/project","host":"vm","salt":"7eefc1608339ba1e5d5fde07","options":{},"generated_id":"","tags":{"tenant":"north"}}
3	2	bound	2	2930959002	{"kind":"bound","seq":2,"at":1798617761673,"path":"first","given":{"code":"ab"},"values":{"code":"AB"}}
3	3	invoked	2	1922013743	{"kind":"invoked","seq":3,"at":1798617761673,"path":"first.work","visit":1,"action":"script","definition":"94e08cb3b8d6ffe3ea58","inputs":"4ae4acf2f802f6f5210f"}
3	4	claimed	2	2278829393	{"kind":"claimed","seq":4,"at":1798617761912,"path":"first.work","invocation":3,"event":"DONE"}
3	5	converted	2	1186521678	{"kind":"converted","seq":5,"at":1798617761912,"path":"","subchart":"first","part":"output","given":{"code":"cd"},"value":{"code":"CD"}}
3	6	invoked	2	2856795352	{"kind":"invoked","seq":6,"at":1798617761912,"path":"crash","visit":1,"action":"script","definition":"4a9bb06bcc78003425d3","inputs":"4ae4acf2f802f6f5210f"}
3	7	doubted	2	3497741096	{"kind":"doubted","seq":7,"at":1798617774729,"path":"crash","invocation":6}
3	8	notified	2	2696336303	{"kind":"notified","seq":8,"at":1798617774744,"about":7}
3	9	gate_answered	2	2561922459	{"kind":"gate_answered","seq":9,"at":1798617779221,"path":"crash","invocation":6,"event":"RETRY","by":{"gate":7,"who":"author@vm"}}
3	10	restarted	2	2496137257	{"kind":"restarted","seq":10,"at":1798617779314,"path":"crash","invocation":6}
3	11	claimed	2	2759781133	{"kind":"claimed","seq":11,"at":1798617779420,"path":"crash","invocation":6,"event":"DONE"}
3	12	invoked	2	2123498957	{"kind":"invoked","seq":12,"at":1798617779420,"path":"think","visit":1,"action":"agent","definition":"b731bfeb6641f5d039a9","inputs":"1acd11b8ce3d6f4f9f2a","text":"Think."}
3	13	failed	2	2256786884	{"kind":"failed","seq":13,"at":1798617787980,"path":"think","invocation":12,"code":"PROVIDER_UNAVAILABLE","message":"scripted answered with status 503: Overloaded. (type: api_error)"}
3	14	run_ended	2	3554098066	{"kind":"run_ended","seq":14,"at":1798617787980,"path":"think","outcome":"failed","error":{"code":"PROVIDER_UNAVAILABLE","path":"think","message":"scripted answered with status 503: Overloaded. (type: api_error)"}}
3	15	notified	2	2228117752	{"kind":"notified","seq":15,"at":1798617788013,"about":14}
3	16	revised	2	3001494761	{"kind":"revised","seq":16,"at":1798617801715,"operation":"retry","targets":["think"],"voided":[[13,14]]}
3	17	retried	2	1670564959	{"kind":"retried","seq":17,"at":1798617801715,"path":"think","invocation":12}
3	18	restarted	2	2908821189	{"kind":"restarted","seq":18,"at":1798617801855,"path":"think","invocation":12}
3	19	spent	2	2261490694	{"kind":"spent","seq":19,"at":1798617802259,"path":"think","invocation":12,"usage":{"model":"openai-chat:scripted","input_tokens":1000,"output_tokens":100,"cost_usd":0.003}}
3	20	claimed	2	3116005840	{"kind":"claimed","seq":20,"at":1798617802275,"path":"think","invocation":12,"event":"DONE"}
3	21	invoked	2	3556968809	{"kind":"invoked","seq":21,"at":1798617802275,"path":"approve","visit":1,"action":"user","definition":"21f0f3a0b553770e72e5","inputs":"2cf2ffb26e6589624b91","text":"CD"}
3	22	notified	2	2052178954	{"kind":"notified","seq":22,"at":1798617802296,"about":21}
3	23	moved	2	1660012083	{"kind":"moved","seq":23,"at":1798617806234,"folders":{"/tmp/golden/postgres/project":"/tmp/golden/postgres/moved"},"home":"/tmp/golden/postgres/moved/.hyperchart","project":"/tmp/golden/postgres/moved","host":"vm"}
3	24	stopped	2	1344786766	{"kind":"stopped","seq":24,"at":1798617806315,"code":"STOPPED","message":"it was stopped by author@vm"}
3	25	moved	2	4063283280	{"kind":"moved","seq":25,"at":1798617807862,"folders":{"/tmp/golden/postgres/moved":"/tmp/golden/postgres/project"},"home":"/tmp/golden/postgres/project/.hyperchart","project":"/tmp/golden/postgres/project","host":"vm"}
3	26	resumed	2	2811406460	{"kind":"resumed","seq":26,"at":1798617814295}
2	42	stopped	2	3548822680	{"kind":"stopped","seq":42,"at":1798617817155,"code":"STOPPED","message":"it was stopped by author@vm"}
2	43	configured	2	3586369104	{"kind":"configured","seq":43,"at":1798617824825,"options":{"max_tokens":100000}}
2	44	resumed	2	3571158698	{"kind":"resumed","seq":44,"at":1798617824825}
2	45	revised	2	3373889850	{"kind":"revised","seq":45,"at":1798617836595,"operation":"redo","targets":["items#1"],"voided":[[26,27],[29,29],[31,35],[40,40]]}
2	46	actor_created	2	3175266239	{"kind":"actor_created","seq":46,"at":1798617836715,"path":"items#1.@echo","input":{},"workers":2}
2	47	enqueued	2	3283072697	{"kind":"enqueued","seq":47,"at":1798617836715,"path":"items#1.ask","visit":1,"to":"items#1.@echo","event":"SAY","inputs":["south"]}
2	48	accepted	2	1570920734	{"kind":"accepted","seq":48,"at":1798617836715,"path":"items#1.@echo","message":"items#1.ask:1:0"}
2	49	invoked	2	706086718	{"kind":"invoked","seq":49,"at":1798617836715,"path":"items#1.@echo.$worker-0.say","visit":1,"action":"script","definition":"7f6f4a37bbd6b4270788","inputs":"6c7c61fbc337d1bce464"}
2	50	claimed	2	109268725	{"kind":"claimed","seq":50,"at":1798617836977,"path":"items#1.@echo.$worker-0.say","invocation":49,"event":"DONE","output":{"exit_code":0,"stdout":"south","stderr":""}}
2	51	replied	2	3871478619	{"kind":"replied","seq":51,"at":1798617836977,"path":"items#1.@echo.$worker-0.answer","message":"items#1.ask:1:0","output":{"exit_code":0,"stdout":"south","stderr":""}}
2	52	actor_closed	2	3296414628	{"kind":"actor_closed","seq":52,"at":1798617836977,"path":"items#1.@echo"}
2	53	actor_stopped	2	3141035564	{"kind":"actor_stopped","seq":53,"at":1798617836977,"path":"items#1.@echo"}
2	54	invoked	2	3987826856	{"kind":"invoked","seq":54,"at":1798617836977,"path":"approve","visit":1,"action":"user","definition":"84de975259ec476f23a8","inputs":"fd989629f48e4012b6f9","text":"Which?"}
2	55	notified	2	3582682195	{"kind":"notified","seq":55,"at":1798617837002,"about":54}
4	1	run_started	2	1180001100	{"kind":"run_started","seq":1,"at":1798617711218,"pin":{"document":{"id":"every","output":"${{ join_result_of('items.ask', 'stdout') }}","actor_templates":{"Echo":{"protocol":{"SAY":{"input":{"type":"string"},"reply":{"type":"object"}}},"initial":"idle","states":{"idle":{"kind":"receive","on":{"SAY":"say"}},"say":{"action":{"kind":"script","command":"cat","stdin":"${{ message_input('SAY') }}","exit_events":{"0":"DONE"}},"transitions":{"DONE":"answer"}},"answer":{"kind":"reply","output":"${{ result('say') }}","target":"idle"}}}},"initial":"write","states":{"write":{"action":{"kind":"script","command":"sh","args":["-c","echo été > note.txt"],"artifacts":{"note":"note.txt"}},"validate":{"kind":"script","command":"true"},"transitions":{"DONE":"tamper"}},"tamper":{"action":{"kind":"script","command":"sh","args":["-c","echo other > note.txt"]},"transitions":{"DONE":"flaky"}},"flaky":{"action":{"kind":"script","command":"false","env":{"NOTE":"${{ artifact_of('write') }}"}},"backoff":{"attempts":2,"initial_ms":10},"on_error":"slow","transitions":{"DONE":"slow"}},"slow":{"action":{"kind":"script","command":"sleep","args":[60]},"after":{"delay_ms":100,"target":"crash"},"transitions":{"DONE":"crash"}},"crash":{"action":{"kind":"script","command":"sh","args":["-c","kill -9 $PPID"]},"on_crash":"ask","transitions":{"DONE":"think"}},"think":{"action":{"kind":"agent","name":"thinker","task":"Think."},"transitions":{"DONE":"items"}},"items":{"kind":"map","over":["north","south"],"actors":{"echo":{"template":"Echo","pool":2}},"initial":"ask","states":{"ask":{"kind":"call","to":"echo","event":"SAY","input":"${{ item() }}","target":"done"},"done":{"kind":"final"}},"on_done":"approve"},"approve":{"action":{"kind":"user","prompt":"Which?"},"transitions":{"END":"done","READ":"read"}},"read":{"action":{"kind":"script","command":"sh","args":["-c","cp \\"$NOTE\\" copy.txt"],"env":{"NOTE":"${{ artifact_of('write') }}"}},"transitions":{"DONE":"done"}},"done":{"kind":"final"}}},"directory":"/tmp/golden/postgres/project","file":"/tmp/golden/postgres/project/every.yaml","agents":{"thinker":{"prompt":"You think."}},"reach":{},"root":".","dialect":2},"args":{},"workdir":"/tmp/golden/postgres/project","host":"vm","salt":"154e67d4a7dc35263708bd04","options":{},"generated_id":""}
4	2	invoked	2	3680301889	{"kind":"invoked","seq":2,"at":1798617711462,"path":"write","visit":1,"action":"script","definition":"e4a9abdc5d47d866026f","inputs":"b276863a49ef0fb893b3","guarded":true}
4	3	claimed	2	584605700	{"kind":"claimed","seq":3,"at":1798617711662,"path":"write","invocation":2,"event":"DONE","artifacts":{"note":{"path":"note.txt","sha256":"ac68ea8c75b70bbdab368d1d15defd92dbac45088a633fe8bab3355cb895dd77","size":6}}}
4	4	judged	2	1628871807	{"kind":"judged","seq":4,"at":1798617711751,"path":"write","invocation":2,"ok":true}
4	5	invoked	2	2281452307	{"kind":"invoked","seq":5,"at":1798617711751,"path":"tamper","visit":1,"action":"script","definition":"cad44f67c98d57a2e076","inputs":"4ae4acf2f802f6f5210f"}
4	6	claimed	2	2494334584	{"kind":"claimed","seq":6,"at":1798617711798,"path":"tamper","invocation":5,"event":"DONE"}
4	7	invoked	2	855616191	{"kind":"invoked","seq":7,"at":1798617711798,"path":"flaky","visit":1,"action":"script","definition":"f81e1e5216bf6a661af2","inputs":"786e634149436752820e"}
4	8	file_saved	2	2111853790	{"kind":"file_saved","seq":8,"at":1798617711858,"file":"note.txt","saved_as":"/tmp/golden/postgres/project/.hyperchart/saved/every/pna2o87g/note.txt"}
4	9	deferred	2	2069619174	{"kind":"deferred","seq":9,"at":1798617711908,"path":"flaky","invocation":7,"until":1798617711918,"cause":"backoff","message":"false exited with status 1"}
4	10	restarted	2	1405439026	{"kind":"restarted","seq":10,"at":1798617711919,"path":"flaky","invocation":7}
4	11	failed	2	2519099023	{"kind":"failed","seq":11,"at":1798617712022,"path":"flaky","invocation":7,"code":"SCRIPT_FAILED","message":"false exited with status 1"}
4	12	invoked	2	1153569620	{"kind":"invoked","seq":12,"at":1798617712022,"path":"slow","visit":1,"action":"script","definition":"10be067f1df7722cb047","inputs":"4ae4acf2f802f6f5210f"}
4	13	deadline_passed	2	2817425552	{"kind":"deadline_passed","seq":13,"at":1798617712135,"path":"slow","invocation":12}
4	14	invoked	2	80736308	{"kind":"invoked","seq":14,"at":1798617712125,"path":"crash","visit":1,"action":"script","definition":"a5d121b7ab178a531896","inputs":"4ae4acf2f802f6f5210f"}
4	15	doubted	2	3948183270	{"kind":"doubted","seq":15,"at":1798617720954,"path":"crash","invocation":14}
4	16	notified	2	1786869359	{"kind":"notified","seq":16,"at":1798617720999,"about":15}
4	17	claimed	2	784801748	{"kind":"claimed","seq":17,"at":1798617727305,"path":"crash","invocation":14,"event":"DONE","by":{"gate":15,"who":"author@vm","followed":{"note.txt":"ac68ea8c75b70bbdab368d1d15defd92dbac45088a633fe8bab3355cb895dd77"}}}
4	18	invoked	2	493708726	{"kind":"invoked","seq":18,"at":1798617727404,"path":"think","visit":1,"action":"agent","definition":"b731bfeb6641f5d039a9","inputs":"1acd11b8ce3d6f4f9f2a","text":"Think."}
4	19	steered	2	1378953411	{"kind":"steered","seq":19,"at":1798617739156,"path":"think","invocation":18,"message":"Be brief.","who":"author@vm"}
4	20	spent	2	1086828097	{"kind":"spent","seq":20,"at":1798617742864,"path":"think","invocation":18,"usage":{"model":"openai-chat:scripted","input_tokens":1000,"output_tokens":100,"cost_usd":0.003}}
4	21	spent	2	1420934030	{"kind":"spent","seq":21,"at":1798617742941,"path":"think","invocation":18,"usage":{"model":"openai-chat:scripted","input_tokens":1000,"output_tokens":100,"cost_usd":0.003}}
4	22	claimed	2	1162222977	{"kind":"claimed","seq":22,"at":1798617742974,"path":"think","invocation":18,"event":"DONE"}
4	23	spawned	2	4283645718	{"kind":"spawned","seq":23,"at":1798617742974,"path":"items","visit":1,"items":{"0":"north","1":"south"}}
4	24	actor_created	2	1336673111	{"kind":"actor_created","seq":24,"at":1798617742974,"path":"items#0.@echo","input":{},"workers":2}
4	25	enqueued	2	2563112394	{"kind":"enqueued","seq":25,"at":1798617742974,"path":"items#0.ask","visit":1,"to":"items#0.@echo","event":"SAY","inputs":["north"]}
4	26	actor_created	2	2139408396	{"kind":"actor_created","seq":26,"at":1798617742974,"path":"items#1.@echo","input":{},"workers":2}
4	27	enqueued	2	4162204880	{"kind":"enqueued","seq":27,"at":1798617742974,"path":"items#1.ask","visit":1,"to":"items#1.@echo","event":"SAY","inputs":["south"]}
4	28	accepted	2	336137457	{"kind":"accepted","seq":28,"at":1798617742974,"path":"items#0.@echo","message":"items#0.ask:1:0"}
4	29	accepted	2	4219246522	{"kind":"accepted","seq":29,"at":1798617742974,"path":"items#1.@echo","message":"items#1.ask:1:0"}
4	30	invoked	2	2213259990	{"kind":"invoked","seq":30,"at":1798617742974,"path":"items#0.@echo.$worker-0.say","visit":1,"action":"script","definition":"7f6f4a37bbd6b4270788","inputs":"f8d0a2fa59f85d4cb209"}
4	31	invoked	2	1076383183	{"kind":"invoked","seq":31,"at":1798617742974,"path":"items#1.@echo.$worker-0.say","visit":1,"action":"script","definition":"7f6f4a37bbd6b4270788","inputs":"6c7c61fbc337d1bce464"}
4	32	claimed	2	3125150982	{"kind":"claimed","seq":32,"at":1798617743228,"path":"items#1.@echo.$worker-0.say","invocation":31,"event":"DONE","output":{"exit_code":0,"stdout":"south","stderr":""}}
4	33	replied	2	3249407683	{"kind":"replied","seq":33,"at":1798617743228,"path":"items#1.@echo.$worker-0.answer","message":"items#1.ask:1:0","output":{"exit_code":0,"stdout":"south","stderr":""}}
4	34	actor_closed	2	1636381744	{"kind":"actor_closed","seq":34,"at":1798617743228,"path":"items#1.@echo"}
4	35	actor_stopped	2	516561336	{"kind":"actor_stopped","seq":35,"at":1798617743228,"path":"items#1.@echo"}
4	36	claimed	2	1380846852	{"kind":"claimed","seq":36,"at":1798617743250,"path":"items#0.@echo.$worker-0.say","invocation":30,"event":"DONE","output":{"exit_code":0,"stdout":"north","stderr":""}}
4	37	replied	2	1937081039	{"kind":"replied","seq":37,"at":1798617743250,"path":"items#0.@echo.$worker-0.answer","message":"items#0.ask:1:0","output":{"exit_code":0,"stdout":"north","stderr":""}}
4	38	actor_closed	2	2695556155	{"kind":"actor_closed","seq":38,"at":1798617743250,"path":"items#0.@echo"}
4	39	actor_stopped	2	3756638643	{"kind":"actor_stopped","seq":39,"at":1798617743250,"path":"items#0.@echo"}
4	40	invoked	2	632386329	{"kind":"invoked","seq":40,"at":1798617743250,"path":"approve","visit":1,"action":"user","definition":"84de975259ec476f23a8","inputs":"fd989629f48e4012b6f9","text":"Which?"}
4	41	notified	2	321748194	{"kind":"notified","seq":41,"at":1798617743285,"about":40}
4	42	stopped	2	3548822680	{"kind":"stopped","seq":42,"at":1798617817155,"code":"STOPPED","message":"it was stopped by author@vm"}
4	43	configured	2	3586369104	{"kind":"configured","seq":43,"at":1798617824825,"options":{"max_tokens":100000}}
4	44	resumed	2	3571158698	{"kind":"resumed","seq":44,"at":1798617824825}
4	45	revised	2	3373889850	{"kind":"revised","seq":45,"at":1798617836595,"operation":"redo","targets":["items#1"],"voided":[[26,27],[29,29],[31,35],[40,40]]}
4	46	actor_created	2	3175266239	{"kind":"actor_created","seq":46,"at":1798617836715,"path":"items#1.@echo","input":{},"workers":2}
4	47	enqueued	2	3283072697	{"kind":"enqueued","seq":47,"at":1798617836715,"path":"items#1.ask","visit":1,"to":"items#1.@echo","event":"SAY","inputs":["south"]}
4	48	accepted	2	1570920734	{"kind":"accepted","seq":48,"at":1798617836715,"path":"items#1.@echo","message":"items#1.ask:1:0"}
4	49	invoked	2	706086718	{"kind":"invoked","seq":49,"at":1798617836715,"path":"items#1.@echo.$worker-0.say","visit":1,"action":"script","definition":"7f6f4a37bbd6b4270788","inputs":"6c7c61fbc337d1bce464"}
4	50	claimed	2	109268725	{"kind":"claimed","seq":50,"at":1798617836977,"path":"items#1.@echo.$worker-0.say","invocation":49,"event":"DONE","output":{"exit_code":0,"stdout":"south","stderr":""}}
4	51	replied	2	3871478619	{"kind":"replied","seq":51,"at":1798617836977,"path":"items#1.@echo.$worker-0.answer","message":"items#1.ask:1:0","output":{"exit_code":0,"stdout":"south","stderr":""}}
4	52	actor_closed	2	3296414628	{"kind":"actor_closed","seq":52,"at":1798617836977,"path":"items#1.@echo"}
4	53	actor_stopped	2	3141035564	{"kind":"actor_stopped","seq":53,"at":1798617836977,"path":"items#1.@echo"}
4	54	invoked	2	3987826856	{"kind":"invoked","seq":54,"at":1798617836977,"path":"approve","visit":1,"action":"user","definition":"84de975259ec476f23a8","inputs":"fd989629f48e4012b6f9","text":"Which?"}
4	55	notified	2	3582682195	{"kind":"notified","seq":55,"at":1798617837002,"about":54}
4	56	revised	2	1581032924	{"kind":"revised","seq":56,"at":1798617842713,"operation":"fork","targets":["fact 55"],"voided":[[26,27],[29,29],[31,35],[40,40],[54,54]]}
4	57	forked	2	1756046861	{"kind":"forked","seq":57,"at":1798617842713,"parent":"every","workdir":"/tmp","host":"vm","salt":"11a2cab3f67399a972e8f51c","generated_id":""}
4	58	stopped	2	1388642742	{"kind":"stopped","seq":58,"at":1798617842713,"code":"FORKED","message":"it was forked from 'every' and not yet resumed"}
6	4	claimed	2	1491197663	{"kind":"claimed","seq":4,"at":1798617849173,"path":"note","invocation":2,"seen":[{"digest":"ab740cdec5ade16d7977","entries":["source.txt"],"files":{"source.txt":"a7937b64b8caa58f03721bb6bacf5c78cb235febe0e70b1b84cd99541461a08e"}}],"event":"DONE","artifacts":{"note":{"path":"note.txt","sha256":"a7937b64b8caa58f03721bb6bacf5c78cb235febe0e70b1b84cd99541461a08e","size":5}}}
6	5	spawned	2	2077330245	{"kind":"spawned","seq":5,"at":1798617849173,"path":"each","visit":1,"items":{"ann-lee--a36e143c5359c53e":"Ann Lee","bob":"bob"},"settings":{"concurrency":2}}
6	6	invoked	2	602368767	{"kind":"invoked","seq":6,"at":1798617849173,"path":"each#ann-lee--a36e143c5359c53e.greet","visit":1,"action":"function","definition":"ea1868635a1400f5d6b2","inputs":"f8bd2b8210e491e81b03"}
5	1	run_started	2	1715832612	{"kind":"run_started","seq":1,"at":1798617845082,"pin":{"document":{"id":"reused","args":{"names":{"schema":{"type":"array","items":{"type":"string"}},"default":["Ann Lee","bob"]},"limit":{"schema":{"type":"integer"},"default":2}},"output":{"id":"${{ run_id() }}","greetings":"${{ join_result_of('each.greet') }}"},"initial":"note","states":{"note":{"action":{"kind":"script","command":"sh","args":["-c","cp source.txt note.txt"],"reads":["source.txt"],"artifacts":{"note":"note.txt"}},"after":{"delay_ms":"${{ arg('limit') * 60000 }}","target":"each"},"cache":true,"transitions":{"DONE":"each"}},"each":{"kind":"map","over":"${{ arg('names') }}","key":"${{ item() }}","concurrency":"${{ arg('limit') }}","initial":"greet","states":{"greet":{"action":{"kind":"function","module":"./greetings.py","name":"greet","args":{"name":"${{ item() }}"}},"cache":true,"transitions":{"DONE":"done"}},"done":{"kind":"final"}},"on_done":"size"},"size":{"kind":"choice","choices":[{"if":"${{ len(arg('names')) > 1 }}","target":"approve"},"done"]},"approve":{"action":{"kind":"user","prompt":"Which?"},"transitions":{"END":"done","AGAIN":[{"if":"${{ visit() < 3 }}","target":"approve"},"done"]}},"done":{"kind":"final"}}},"directory":"/tmp/golden/postgres/project","file":"/tmp/golden/postgres/project/reused.yaml","sources":{"greetings.py:greet":"def greet(name: str) -> str:\\n    return f'{WORD}, {titled(name)}'"},"reach":{"greetings.py:greet":{"WORD in greetings.py":"ce","a value that greet() in greetings.py reads":"05d0dcc5830d23f39408","greet() in greetings.py":"591130790a861c4bda08","titled() in greetings.py":"8af80fa3e494911b313f"}},"root":".","dialect":2},"args":{"names":["Ann Lee","bob"],"limit":2},"workdir":"/tmp/golden/postgres/project","host":"vm","salt":"b8646d015fa7e570091a3b54","options":{},"generated_id":""}
5	2	invoked	2	3995341792	{"kind":"invoked","seq":2,"at":1798617845715,"path":"note","visit":1,"action":"script","definition":"2d42e2666684cd38dd7d","inputs":"1ee9585acaba26d7363a","settings":{"deadline_ms":120000}}
5	3	cache_miss	2	595414620	{"kind":"cache_miss","seq":3,"at":1798617846054,"path":"note","invocation":2,"visit":1,"key":"7a445865c7ec92222d63bf0d92f7492d37b163cc5b2e961d5cc3c22cc786c42b","basis":"37b163cc5b2e961d5cc3c22cc786c42b"}
5	4	claimed	2	3760367392	{"kind":"claimed","seq":4,"at":1798617846053,"path":"note","invocation":2,"seen":[{"digest":"ab740cdec5ade16d7977","entries":["source.txt"],"files":{"source.txt":"a7937b64b8caa58f03721bb6bacf5c78cb235febe0e70b1b84cd99541461a08e"}}],"event":"DONE","artifacts":{"note":{"path":"note.txt","sha256":"a7937b64b8caa58f03721bb6bacf5c78cb235febe0e70b1b84cd99541461a08e","size":5}}}
5	5	spawned	2	28599815	{"kind":"spawned","seq":5,"at":1798617846053,"path":"each","visit":1,"items":{"ann-lee--a36e143c5359c53e":"Ann Lee","bob":"bob"},"settings":{"concurrency":2}}
5	6	invoked	2	3596365538	{"kind":"invoked","seq":6,"at":1798617846053,"path":"each#ann-lee--a36e143c5359c53e.greet","visit":1,"action":"function","definition":"ea1868635a1400f5d6b2","inputs":"f8bd2b8210e491e81b03"}
5	7	invoked	2	1348008608	{"kind":"invoked","seq":7,"at":1798617846053,"path":"each#bob.greet","visit":1,"action":"function","definition":"ea1868635a1400f5d6b2","inputs":"0b1bf0a22e1159cace60"}
5	8	cache_miss	2	1947496857	{"kind":"cache_miss","seq":8,"at":1798617846103,"path":"each#ann-lee--a36e143c5359c53e.greet","invocation":6,"visit":1,"key":"3fe6b383404e6699c0bbe70ee5666eaaa8cd2269e7995e65836374fe9712225c","basis":"a8cd2269e7995e65836374fe9712225c"}
5	9	claimed	2	3786986753	{"kind":"claimed","seq":9,"at":1798617846103,"path":"each#ann-lee--a36e143c5359c53e.greet","invocation":6,"event":"DONE","output":"Hello, Ann Lee"}
5	10	cache_miss	2	4139900928	{"kind":"cache_miss","seq":10,"at":1798617846136,"path":"each#bob.greet","invocation":7,"visit":1,"key":"964eba66cc7638ec5e581c5b3533dd30e9938f8614004ea74654ecb58c7bf4e9","basis":"e9938f8614004ea74654ecb58c7bf4e9"}
5	11	claimed	2	4235917959	{"kind":"claimed","seq":11,"at":1798617846136,"path":"each#bob.greet","invocation":7,"event":"DONE","output":"Hello, Bob"}
5	12	chosen	2	2423099455	{"kind":"chosen","seq":12,"at":1798617846136,"path":"size","label":"choices","entry":0,"target":"approve","tested":[{"condition":"len(arg('names')) > 1","held":true,"values":{"arg('names')":"[\\"Ann Lee\\", \\"bob\\"]","len(arg('names'))":"2"}}]}
5	13	invoked	2	2180998628	{"kind":"invoked","seq":13,"at":1798617846136,"path":"approve","visit":1,"action":"user","definition":"84de975259ec476f23a8","inputs":"fd989629f48e4012b6f9","text":"Which?"}
5	14	notified	2	1112475532	{"kind":"notified","seq":14,"at":1798617846168,"about":13}
6	1	run_started	2	1770928786	{"kind":"run_started","seq":1,"at":1798617848646,"pin":{"document":{"id":"reused","args":{"names":{"schema":{"type":"array","items":{"type":"string"}},"default":["Ann Lee","bob"]},"limit":{"schema":{"type":"integer"},"default":2}},"output":{"id":"${{ run_id() }}","greetings":"${{ join_result_of('each.greet') }}"},"initial":"note","states":{"note":{"action":{"kind":"script","command":"sh","args":["-c","cp source.txt note.txt"],"reads":["source.txt"],"artifacts":{"note":"note.txt"}},"after":{"delay_ms":"${{ arg('limit') * 60000 }}","target":"each"},"cache":true,"transitions":{"DONE":"each"}},"each":{"kind":"map","over":"${{ arg('names') }}","key":"${{ item() }}","concurrency":"${{ arg('limit') }}","initial":"greet","states":{"greet":{"action":{"kind":"function","module":"./greetings.py","name":"greet","args":{"name":"${{ item() }}"}},"cache":true,"transitions":{"DONE":"done"}},"done":{"kind":"final"}},"on_done":"size"},"size":{"kind":"choice","choices":[{"if":"${{ len(arg('names')) > 1 }}","target":"approve"},"done"]},"approve":{"action":{"kind":"user","prompt":"Which?"},"transitions":{"END":"done","AGAIN":[{"if":"${{ visit() < 3 }}","target":"approve"},"done"]}},"done":{"kind":"final"}}},"directory":"/tmp/golden/postgres/project","file":"/tmp/golden/postgres/project/reused.yaml","sources":{"greetings.py:greet":"def greet(name: str) -> str:\\n    return f'{WORD}, {titled(name)}'"},"reach":{"greetings.py:greet":{"WORD in greetings.py":"ce","a value that greet() in greetings.py reads":"05d0dcc5830d23f39408","greet() in greetings.py":"591130790a861c4bda08","titled() in greetings.py":"8af80fa3e494911b313f"}},"root":".","dialect":2},"args":{"names":["Ann Lee","bob"],"limit":2},"workdir":"/tmp/golden/postgres/project","host":"vm","salt":"c35f4efb302a3d5db94a1350","options":{},"generated_id":""}
6	2	invoked	2	2889288664	{"kind":"invoked","seq":2,"at":1798617849040,"path":"note","visit":1,"action":"script","definition":"2d42e2666684cd38dd7d","inputs":"1ee9585acaba26d7363a","settings":{"deadline_ms":120000}}
6	3	cache_hit	2	3023260941	{"kind":"cache_hit","seq":3,"at":1798617849173,"path":"note","invocation":2,"visit":1,"key":"7a445865c7ec92222d63bf0d92f7492d37b163cc5b2e961d5cc3c22cc786c42b","run":"edited"}
6	7	invoked	2	3420367988	{"kind":"invoked","seq":7,"at":1798617849173,"path":"each#bob.greet","visit":1,"action":"function","definition":"ea1868635a1400f5d6b2","inputs":"0b1bf0a22e1159cace60"}
6	8	cache_hit	2	3203623394	{"kind":"cache_hit","seq":8,"at":1798617849196,"path":"each#bob.greet","invocation":7,"visit":1,"key":"964eba66cc7638ec5e581c5b3533dd30e9938f8614004ea74654ecb58c7bf4e9","run":"edited"}
6	9	claimed	2	911884060	{"kind":"claimed","seq":9,"at":1798617849196,"path":"each#bob.greet","invocation":7,"event":"DONE","output":"Hello, Bob"}
6	14	notified	2	3740167754	{"kind":"notified","seq":14,"at":1798617849231,"about":13}
6	10	cache_hit	2	1823137006	{"kind":"cache_hit","seq":10,"at":1798617849204,"path":"each#ann-lee--a36e143c5359c53e.greet","invocation":6,"visit":1,"key":"3fe6b383404e6699c0bbe70ee5666eaaa8cd2269e7995e65836374fe9712225c","run":"edited"}
6	11	claimed	2	2016439348	{"kind":"claimed","seq":11,"at":1798617849204,"path":"each#ann-lee--a36e143c5359c53e.greet","invocation":6,"event":"DONE","output":"Hello, Ann Lee"}
6	12	chosen	2	638941698	{"kind":"chosen","seq":12,"at":1798617849204,"path":"size","label":"choices","entry":0,"target":"approve","tested":[{"condition":"len(arg('names')) > 1","held":true,"values":{"arg('names')":"[\\"Ann Lee\\", \\"bob\\"]","len(arg('names'))":"2"}}]}
6	13	invoked	2	1008922661	{"kind":"invoked","seq":13,"at":1798617849204,"path":"approve","visit":1,"action":"user","definition":"84de975259ec476f23a8","inputs":"fd989629f48e4012b6f9","text":"Which?"}
6	15	revised	2	3824279786	{"kind":"revised","seq":15,"at":1798617851553,"operation":"redo","voided":[[7,9],[12,13]],"kept":{"5":"48e6c98e5bdd261d1f0a"},"args":{"names":["cy","Ann Lee"],"limit":2},"items":{"5":{"cy":"cy","ann-lee--a36e143c5359c53e":"Ann Lee"}}}
6	16	invoked	2	744178158	{"kind":"invoked","seq":16,"at":1798617851777,"path":"each#cy.greet","visit":1,"action":"function","definition":"ea1868635a1400f5d6b2","inputs":"82b68168e1de62980d48"}
6	17	cache_miss	2	2511279356	{"kind":"cache_miss","seq":17,"at":1798617851796,"path":"each#cy.greet","invocation":16,"visit":1,"key":"2cb20c41b501256afef354995863dff792e6a7414fbbdb9ca5e1d2308caa0fd7","basis":"92e6a7414fbbdb9ca5e1d2308caa0fd7"}
6	18	claimed	2	4254345252	{"kind":"claimed","seq":18,"at":1798617851796,"path":"each#cy.greet","invocation":16,"event":"DONE","output":"Hello, Cy"}
6	19	chosen	2	309701391	{"kind":"chosen","seq":19,"at":1798617851796,"path":"size","label":"choices","entry":0,"target":"approve","tested":[{"condition":"len(arg('names')) > 1","held":true,"values":{"arg('names')":"[\\"cy\\", \\"Ann Lee\\"]","len(arg('names'))":"2"}}]}
6	20	invoked	2	1664139869	{"kind":"invoked","seq":20,"at":1798617851796,"path":"approve","visit":1,"action":"user","definition":"84de975259ec476f23a8","inputs":"fd989629f48e4012b6f9","text":"Which?"}
6	21	notified	2	4277346095	{"kind":"notified","seq":21,"at":1798617851817,"about":20}
7	1	run_started	2	1770928786	{"kind":"run_started","seq":1,"at":1798617848646,"pin":{"document":{"id":"reused","args":{"names":{"schema":{"type":"array","items":{"type":"string"}},"default":["Ann Lee","bob"]},"limit":{"schema":{"type":"integer"},"default":2}},"output":{"id":"${{ run_id() }}","greetings":"${{ join_result_of('each.greet') }}"},"initial":"note","states":{"note":{"action":{"kind":"script","command":"sh","args":["-c","cp source.txt note.txt"],"reads":["source.txt"],"artifacts":{"note":"note.txt"}},"after":{"delay_ms":"${{ arg('limit') * 60000 }}","target":"each"},"cache":true,"transitions":{"DONE":"each"}},"each":{"kind":"map","over":"${{ arg('names') }}","key":"${{ item() }}","concurrency":"${{ arg('limit') }}","initial":"greet","states":{"greet":{"action":{"kind":"function","module":"./greetings.py","name":"greet","args":{"name":"${{ item() }}"}},"cache":true,"transitions":{"DONE":"done"}},"done":{"kind":"final"}},"on_done":"size"},"size":{"kind":"choice","choices":[{"if":"${{ len(arg('names')) > 1 }}","target":"approve"},"done"]},"approve":{"action":{"kind":"user","prompt":"Which?"},"transitions":{"END":"done","AGAIN":[{"if":"${{ visit() < 3 }}","target":"approve"},"done"]}},"done":{"kind":"final"}}},"directory":"/tmp/golden/postgres/project","file":"/tmp/golden/postgres/project/reused.yaml","sources":{"greetings.py:greet":"def greet(name: str) -> str:\\n    return f'{WORD}, {titled(name)}'"},"reach":{"greetings.py:greet":{"WORD in greetings.py":"ce","a value that greet() in greetings.py reads":"05d0dcc5830d23f39408","greet() in greetings.py":"591130790a861c4bda08","titled() in greetings.py":"8af80fa3e494911b313f"}},"root":".","dialect":2},"args":{"names":["Ann Lee","bob"],"limit":2},"workdir":"/tmp/golden/postgres/project","host":"vm","salt":"c35f4efb302a3d5db94a1350","options":{},"generated_id":""}
7	2	invoked	2	2889288664	{"kind":"invoked","seq":2,"at":1798617849040,"path":"note","visit":1,"action":"script","definition":"2d42e2666684cd38dd7d","inputs":"1ee9585acaba26d7363a","settings":{"deadline_ms":120000}}
7	3	cache_hit	2	3023260941	{"kind":"cache_hit","seq":3,"at":1798617849173,"path":"note","invocation":2,"visit":1,"key":"7a445865c7ec92222d63bf0d92f7492d37b163cc5b2e961d5cc3c22cc786c42b","run":"edited"}
7	4	claimed	2	1491197663	{"kind":"claimed","seq":4,"at":1798617849173,"path":"note","invocation":2,"seen":[{"digest":"ab740cdec5ade16d7977","entries":["source.txt"],"files":{"source.txt":"a7937b64b8caa58f03721bb6bacf5c78cb235febe0e70b1b84cd99541461a08e"}}],"event":"DONE","artifacts":{"note":{"path":"note.txt","sha256":"a7937b64b8caa58f03721bb6bacf5c78cb235febe0e70b1b84cd99541461a08e","size":5}}}
7	5	spawned	2	2077330245	{"kind":"spawned","seq":5,"at":1798617849173,"path":"each","visit":1,"items":{"ann-lee--a36e143c5359c53e":"Ann Lee","bob":"bob"},"settings":{"concurrency":2}}
7	6	invoked	2	602368767	{"kind":"invoked","seq":6,"at":1798617849173,"path":"each#ann-lee--a36e143c5359c53e.greet","visit":1,"action":"function","definition":"ea1868635a1400f5d6b2","inputs":"f8bd2b8210e491e81b03"}
7	7	invoked	2	3420367988	{"kind":"invoked","seq":7,"at":1798617849173,"path":"each#bob.greet","visit":1,"action":"function","definition":"ea1868635a1400f5d6b2","inputs":"0b1bf0a22e1159cace60"}
7	8	cache_hit	2	3203623394	{"kind":"cache_hit","seq":8,"at":1798617849196,"path":"each#bob.greet","invocation":7,"visit":1,"key":"964eba66cc7638ec5e581c5b3533dd30e9938f8614004ea74654ecb58c7bf4e9","run":"edited"}
7	9	claimed	2	911884060	{"kind":"claimed","seq":9,"at":1798617849196,"path":"each#bob.greet","invocation":7,"event":"DONE","output":"Hello, Bob"}
7	10	cache_hit	2	1823137006	{"kind":"cache_hit","seq":10,"at":1798617849204,"path":"each#ann-lee--a36e143c5359c53e.greet","invocation":6,"visit":1,"key":"3fe6b383404e6699c0bbe70ee5666eaaa8cd2269e7995e65836374fe9712225c","run":"edited"}
7	11	claimed	2	2016439348	{"kind":"claimed","seq":11,"at":1798617849204,"path":"each#ann-lee--a36e143c5359c53e.greet","invocation":6,"event":"DONE","output":"Hello, Ann Lee"}
7	12	chosen	2	638941698	{"kind":"chosen","seq":12,"at":1798617849204,"path":"size","label":"choices","entry":0,"target":"approve","tested":[{"condition":"len(arg('names')) > 1","held":true,"values":{"arg('names')":"[\\"Ann Lee\\", \\"bob\\"]","len(arg('names'))":"2"}}]}
7	13	invoked	2	1008922661	{"kind":"invoked","seq":13,"at":1798617849204,"path":"approve","visit":1,"action":"user","definition":"84de975259ec476f23a8","inputs":"fd989629f48e4012b6f9","text":"Which?"}
7	14	notified	2	3740167754	{"kind":"notified","seq":14,"at":1798617849231,"about":13}
7	15	revised	2	3824279786	{"kind":"revised","seq":15,"at":1798617851553,"operation":"redo","voided":[[7,9],[12,13]],"kept":{"5":"48e6c98e5bdd261d1f0a"},"args":{"names":["cy","Ann Lee"],"limit":2},"items":{"5":{"cy":"cy","ann-lee--a36e143c5359c53e":"Ann Lee"}}}
7	16	invoked	2	744178158	{"kind":"invoked","seq":16,"at":1798617851777,"path":"each#cy.greet","visit":1,"action":"function","definition":"ea1868635a1400f5d6b2","inputs":"82b68168e1de62980d48"}
7	17	cache_miss	2	2511279356	{"kind":"cache_miss","seq":17,"at":1798617851796,"path":"each#cy.greet","invocation":16,"visit":1,"key":"2cb20c41b501256afef354995863dff792e6a7414fbbdb9ca5e1d2308caa0fd7","basis":"92e6a7414fbbdb9ca5e1d2308caa0fd7"}
7	18	claimed	2	4254345252	{"kind":"claimed","seq":18,"at":1798617851796,"path":"each#cy.greet","invocation":16,"event":"DONE","output":"Hello, Cy"}
7	19	chosen	2	309701391	{"kind":"chosen","seq":19,"at":1798617851796,"path":"size","label":"choices","entry":0,"target":"approve","tested":[{"condition":"len(arg('names')) > 1","held":true,"values":{"arg('names')":"[\\"cy\\", \\"Ann Lee\\"]","len(arg('names'))":"2"}}]}
7	20	invoked	2	1664139869	{"kind":"invoked","seq":20,"at":1798617851796,"path":"approve","visit":1,"action":"user","definition":"84de975259ec476f23a8","inputs":"fd989629f48e4012b6f9","text":"Which?"}
7	21	notified	2	4277346095	{"kind":"notified","seq":21,"at":1798617851817,"about":20}
7	22	renamed	2	2473097184	{"kind":"renamed","seq":22,"at":1798617855619,"parent":"reused"}
5	15	claimed	2	1982530899	{"kind":"claimed","seq":15,"at":1798617857411,"path":"approve","invocation":13,"event":"AGAIN","by":{"gate":13,"who":"author@vm","followed":{"note.txt":"a7937b64b8caa58f03721bb6bacf5c78cb235febe0e70b1b84cd99541461a08e"}}}
5	16	chosen	2	1198807324	{"kind":"chosen","seq":16,"at":1798617857411,"path":"approve","label":"AGAIN","entry":0,"target":"approve","tested":[{"condition":"visit() < 3","held":true,"values":{"visit()":"1"}}]}
5	17	code_changed	2	951952328	{"kind":"code_changed","seq":17,"at":1798617857470,"changes":["titled() in greetings.py changed"],"reach":{"greetings.py:greet":{"WORD in greetings.py":"ce","a value that greet() in greetings.py reads":"6f6f1fd8e16681f97afd","greet() in greetings.py":"591130790a861c4bda08","titled() in greetings.py":"34d770b2d0c956deeb38"}}}
5	18	invoked	2	3024284106	{"kind":"invoked","seq":18,"at":1798617857470,"path":"approve","visit":2,"action":"user","definition":"84de975259ec476f23a8","inputs":"fd989629f48e4012b6f9","text":"Which?"}
5	19	notified	2	3468402127	{"kind":"notified","seq":19,"at":1798617857489,"about":18}
5	20	revised	2	1104027622	{"kind":"revised","seq":20,"at":1798617859301,"operation":"redo","targets":["each#bob"],"pin":{"document":{"id":"reused","args":{"names":{"schema":{"type":"array","items":{"type":"string"}},"default":["Ann Lee","bob"]},"limit":{"schema":{"type":"integer"},"default":2}},"output":{"id":"${{ run_id() }}","greetings":"${{ join_result_of('each.greet') }}"},"initial":"note","states":{"note":{"action":{"kind":"script","command":"sh","args":["-c","cp source.txt note.txt"],"reads":["source.txt"],"artifacts":{"note":"note.txt"}},"after":{"delay_ms":"${{ arg('limit') * 60000 }}","target":"each"},"cache":true,"transitions":{"DONE":"each"}},"each":{"kind":"map","over":"${{ arg('names') }}","key":"${{ item() }}","concurrency":"${{ arg('limit') }}","initial":"greet","states":{"greet":{"action":{"kind":"function","module":"./greetings.py","name":"greet","args":{"name":"${{ item() }}"}},"cache":true,"transitions":{"DONE":"done"}},"done":{"kind":"final"}},"on_done":"size"},"size":{"kind":"choice","choices":[{"if":"${{ len(arg('names')) > 1 }}","target":"approve"},"done"]},"approve":{"action":{"kind":"user","prompt":"Which?"},"transitions":{"END":"done","AGAIN":[{"if":"${{ visit() < 3 }}","target":"approve"},"done"]}},"done":{"kind":"final"}}},"directory":"/tmp/golden/postgres/project","file":"/tmp/golden/postgres/project/reused.yaml","sources":{"greetings.py:greet":"def greet(name: str) -> str:\\n    return f'{WORD}, {titled(name)}'"},"reach":{"greetings.py:greet":{"WORD in greetings.py":"ce","a value that greet() in greetings.py reads":"6f6f1fd8e16681f97afd","greet() in greetings.py":"591130790a861c4bda08","titled() in greetings.py":"34d770b2d0c956deeb38"}},"root":".","dialect":2},"voided":[[7,7],[11,18]],"kept":{"2":"2d42e2666684cd38dd7d1ee9585acaba26d7363a9eb94e014e8a5124b5d0","6":"eb08c99b6f52612fc2c2f8bd2b8210e491e81b03"}}
5	21	invoked	2	1099407011	{"kind":"invoked","seq":21,"at":1798617859528,"path":"each#bob.greet","visit":1,"action":"function","definition":"eb08c99b6f52612fc2c2","inputs":"0b1bf0a22e1159cace60"}
5	22	files_changed	2	360861660	{"kind":"files_changed","seq":22,"at":1798617859536,"edited":{"source.txt":"16367aacb67a4a017c8da8ab95682ccb390863780f7114dda0a0e0c55644c7c4"}}
5	23	cache_miss	2	2711833064	{"kind":"cache_miss","seq":23,"at":1798617859561,"path":"each#bob.greet","invocation":21,"visit":1,"key":"49c7a0eab6bc9a56184e8031f52c35dfde5864776a3090745f51be245fda65bf","basis":"de5864776a3090745f51be245fda65bf"}
5	24	claimed	2	3042938151	{"kind":"claimed","seq":24,"at":1798617859561,"path":"each#bob.greet","invocation":21,"event":"DONE","output":"Hello, BOB"}
5	25	chosen	2	277252562	{"kind":"chosen","seq":25,"at":1798617859561,"path":"size","label":"choices","entry":0,"target":"approve","tested":[{"condition":"len(arg('names')) > 1","held":true,"values":{"arg('names')":"[\\"Ann Lee\\", \\"bob\\"]","len(arg('names'))":"2"}}]}
5	26	invoked	2	1027793218	{"kind":"invoked","seq":26,"at":1798617859561,"path":"approve","visit":1,"action":"user","definition":"84de975259ec476f23a8","inputs":"fd989629f48e4012b6f9","text":"Which?"}
5	27	notified	2	2195029137	{"kind":"notified","seq":27,"at":1798617859605,"about":26}
\.


--
-- Data for Name: hyperchart_jobs; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.hyperchart_jobs (id, place, run, invocation, since, queue, host, losses, orders, offered_until, declined, worker, alive_until, cancelled, outcome) FROM stdin;
\.


--
-- Data for Name: hyperchart_mail; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.hyperchart_mail (id, run, at, consumed, key, body) FROM stdin;
1	2	1798617727274	t	\\x72bf55293f3b99e92af8ac49fdec56ae7725600b4781fa69461cd57bb3840259	906d87c4 {"type":"respond","answer":{"gate":15,"event":"DONE","who":"author@vm"}}
2	2	1798617739140	t	\N	0b01df80 {"type":"steer","invocation":18,"message":"Be brief.","who":"author@vm"}
3	3	1798617779209	t	\\x7f8ec7efac01b6b190666f9b5e79cfa72868b64f721ca116a16093a0fea44989	5a1ff1d9 {"type":"respond","answer":{"gate":7,"event":"RETRY","who":"author@vm"}}
4	5	1798617857395	t	\\x767c4e6263816f64f20e4b432898da7ed610de77f0f90f773288616c7069795c	f4c3eeec {"type":"respond","answer":{"gate":13,"event":"AGAIN","who":"author@vm"}}
\.


--
-- Data for Name: hyperchart_path_locks; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.hyperchart_path_locks (path, version, holder, alias, process, run, state) FROM stdin;
\.


--
-- Data for Name: hyperchart_path_uses; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.hyperchart_path_uses (path, salt, state, made) FROM stdin;
639797ac4b62e36589a97fde2afe445f	11a2cab3f67399a972e8f51c	""	f
6069c811bf34a42ca6190119903cf6a3	c35f4efb302a3d5db94a1350	"note"	t
\.


--
-- Data for Name: hyperchart_path_waits; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.hyperchart_path_waits (holder, path, process, run, name, state, callers) FROM stdin;
\.


--
-- Data for Name: hyperchart_placements; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.hyperchart_placements (run, host, project, had_files, since, offered_epoch, offered_until, declined, owes_files, delivered) FROM stdin;
\.


--
-- Data for Name: hyperchart_reviews; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.hyperchart_reviews (id, run, host, request, open_until, taken, outcome) FROM stdin;
\.


--
-- Data for Name: hyperchart_runs; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.hyperchart_runs (number, id, chart, created_at, draft, parked, epoch, seq, driver, token, server_start, wake_at, summary, status, status_epoch, tags) FROM stdin;
1	merged	"merged"	1798617695107	f	t	1	10	\N	7706291852824197860	1798617691448	\N	56ffae49 {"run_id":"merged","chart":"merged","status":"complete","output":null,"error":null,"notify":null,"gates":[],"failed_items":[{"path":"items#1","message":"its merge conflicts in shared.txt"}],"usage":{"input_tokens":0,"output_tokens":0,"cost_usd":null},"cache":{"hits":0,"saved_usd":0.0},"waits":[],"tags":{},"workdir":"/tmp/golden/postgres/project","branch":"hyperchart/merged","worktree":"/tmp/golden/postgres/project/.hyperchart/postgres-runs/merged/worktrees/run","created_at":1798617694122,"updated_at":1798617698963,"driver":null,"home":"/tmp/golden/postgres/project/.hyperchart","version":"3874837e56e8ccadbd76","directory":"/tmp/golden/postgres/project"}	"complete"	1	{}
7	renamed	"reused"	1798617855455	f	t	2	22	\N	6225596073321215691	1798617691448	\N	e20d52a2 {"run_id":"renamed","chart":"reused","status":"waiting","output":null,"error":null,"notify":null,"gates":[{"seq_id":20,"path":"approve","prompt":"Which?","events":["END","AGAIN"],"reply_schema":null,"options":[],"expires_at":null}],"failed_items":[],"usage":{"input_tokens":0,"output_tokens":0,"cost_usd":null},"cache":{"hits":3,"saved_usd":0.0},"waits":[],"tags":{},"workdir":"/tmp/golden/postgres/project","branch":null,"worktree":null,"created_at":1798617848646,"updated_at":1798617855619,"driver":null,"home":"/tmp/golden/postgres/project/.hyperchart","version":"a9f69568cd229a4068ad","directory":"/tmp/golden/postgres/project"}	"waiting"	2	{}
3	typed	"typed"	1798617761464	f	t	6	26	\N	138638152958991603	1798617691448	\N	095e30ce {"run_id":"typed","chart":"typed","status":"waiting","output":null,"error":null,"notify":null,"gates":[{"seq_id":21,"path":"approve","prompt":"CD","events":["END"],"reply_schema":null,"options":[],"expires_at":null}],"failed_items":[],"usage":{"input_tokens":1000,"output_tokens":100,"cost_usd":0.003},"cache":{"hits":0,"saved_usd":0.0},"waits":[],"tags":{"tenant":"north"},"workdir":"/tmp/golden/postgres/project","branch":null,"worktree":null,"created_at":1798617761227,"updated_at":1798617814295,"driver":null,"home":"/tmp/golden/postgres/project/.hyperchart","version":"6e4be73b68ea12606697","directory":"/tmp/golden/postgres/project"}	"waiting"	6	{"tenant":"north"}
4	anywhere	"every"	1798617842256	f	t	1	58	\N	3075918417302794193	1798617691448	\N	33d14de0 {"run_id":"anywhere","chart":"every","status":"stopped","output":null,"error":{"code":"FORKED","path":"","message":"it was forked from 'every' and not yet resumed"},"notify":null,"gates":[],"failed_items":[],"usage":{"input_tokens":2000,"output_tokens":200,"cost_usd":0.006},"cache":{"hits":0,"saved_usd":0.0},"waits":[],"tags":{},"workdir":"/tmp","branch":null,"worktree":null,"created_at":1798617711218,"updated_at":1798617842713,"driver":null,"home":"/tmp/golden/postgres/project/.hyperchart","version":"a2424156cc5acb8f5ae6","directory":"/tmp/golden/postgres/project"}	"stopped"	1	{}
2	every	"every"	1798617711338	f	t	6	55	\N	5464901838555496999	1798617691448	\N	e20d7d6c {"run_id":"every","chart":"every","status":"waiting","output":null,"error":null,"notify":null,"gates":[{"seq_id":54,"path":"approve","prompt":"Which?","events":["END","READ"],"reply_schema":null,"options":[],"expires_at":null}],"failed_items":[],"usage":{"input_tokens":2000,"output_tokens":200,"cost_usd":0.006},"cache":{"hits":0,"saved_usd":0.0},"waits":[],"tags":{},"workdir":"/tmp/golden/postgres/project","branch":null,"worktree":null,"created_at":1798617711218,"updated_at":1798617837002,"driver":null,"home":"/tmp/golden/postgres/project/.hyperchart","version":"a2424156cc5acb8f5ae6","directory":"/tmp/golden/postgres/project"}	"waiting"	6	{}
6	reused	"reused"	1798617848774	f	t	2	21	\N	211829715971904869	1798617691448	\N	345910fe {"run_id":"reused","chart":"reused","status":"waiting","output":null,"error":null,"notify":null,"gates":[{"seq_id":20,"path":"approve","prompt":"Which?","events":["END","AGAIN"],"reply_schema":null,"options":[],"expires_at":null}],"failed_items":[],"usage":{"input_tokens":0,"output_tokens":0,"cost_usd":null},"cache":{"hits":3,"saved_usd":0.0},"waits":[],"tags":{},"workdir":"/tmp/golden/postgres/project","branch":null,"worktree":null,"created_at":1798617848646,"updated_at":1798617851817,"driver":null,"home":"/tmp/golden/postgres/project/.hyperchart","version":"a9f69568cd229a4068ad","directory":"/tmp/golden/postgres/project"}	"waiting"	2	{}
5	edited	"reused"	1798617845250	f	t	3	27	\N	8372921357780257317	1798617691448	\N	b94cd203 {"run_id":"edited","chart":"reused","status":"waiting","output":null,"error":null,"notify":null,"gates":[{"seq_id":26,"path":"approve","prompt":"Which?","events":["END","AGAIN"],"reply_schema":null,"options":[],"expires_at":null}],"failed_items":[],"usage":{"input_tokens":0,"output_tokens":0,"cost_usd":null},"cache":{"hits":0,"saved_usd":0.0},"waits":[],"tags":{},"workdir":"/tmp/golden/postgres/project","branch":null,"worktree":null,"created_at":1798617845082,"updated_at":1798617859605,"driver":null,"home":"/tmp/golden/postgres/project/.hyperchart","version":"e4b69bf6727f325f8e47","directory":"/tmp/golden/postgres/project"}	"waiting"	3	{}
\.


--
-- Data for Name: hyperchart_schema; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.hyperchart_schema (version) FROM stdin;
1
2
3
4
5
6
7
8
\.


--
-- Data for Name: hyperchart_snapshots; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.hyperchart_snapshots (run, body) FROM stdin;
\.


--
-- Data for Name: hyperchart_tags; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.hyperchart_tags (tag, run) FROM stdin;
904038f95b07790dc94f6631d4abc5d8	3
\.


--
-- Data for Name: hyperchart_workers; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.hyperchart_workers (id, host, queues, alive_until) FROM stdin;
\.


--
-- Name: hyperchart_jobs_place_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.hyperchart_jobs_place_seq', 1, false);


--
-- Name: hyperchart_mail_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.hyperchart_mail_id_seq', 4, true);


--
-- Name: hyperchart_runs_number_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.hyperchart_runs_number_seq', 7, true);


--
-- Name: hyperchart_cache hyperchart_cache_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.hyperchart_cache
    ADD CONSTRAINT hyperchart_cache_pkey PRIMARY KEY (key);


--
-- Name: hyperchart_facts hyperchart_facts_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.hyperchart_facts
    ADD CONSTRAINT hyperchart_facts_pkey PRIMARY KEY (run, seq);


--
-- Name: hyperchart_jobs hyperchart_jobs_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.hyperchart_jobs
    ADD CONSTRAINT hyperchart_jobs_pkey PRIMARY KEY (id);


--
-- Name: hyperchart_mail hyperchart_mail_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.hyperchart_mail
    ADD CONSTRAINT hyperchart_mail_pkey PRIMARY KEY (id);


--
-- Name: hyperchart_mail hyperchart_mail_run_key_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.hyperchart_mail
    ADD CONSTRAINT hyperchart_mail_run_key_key UNIQUE (run, key);


--
-- Name: hyperchart_path_locks hyperchart_path_locks_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.hyperchart_path_locks
    ADD CONSTRAINT hyperchart_path_locks_pkey PRIMARY KEY (path, version, holder);


--
-- Name: hyperchart_path_uses hyperchart_path_uses_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.hyperchart_path_uses
    ADD CONSTRAINT hyperchart_path_uses_pkey PRIMARY KEY (path);


--
-- Name: hyperchart_path_waits hyperchart_path_waits_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.hyperchart_path_waits
    ADD CONSTRAINT hyperchart_path_waits_pkey PRIMARY KEY (holder);


--
-- Name: hyperchart_placements hyperchart_placements_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.hyperchart_placements
    ADD CONSTRAINT hyperchart_placements_pkey PRIMARY KEY (run);


--
-- Name: hyperchart_reviews hyperchart_reviews_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.hyperchart_reviews
    ADD CONSTRAINT hyperchart_reviews_pkey PRIMARY KEY (id);


--
-- Name: hyperchart_runs hyperchart_runs_id_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.hyperchart_runs
    ADD CONSTRAINT hyperchart_runs_id_key UNIQUE (id);


--
-- Name: hyperchart_runs hyperchart_runs_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.hyperchart_runs
    ADD CONSTRAINT hyperchart_runs_pkey PRIMARY KEY (number);


--
-- Name: hyperchart_schema hyperchart_schema_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.hyperchart_schema
    ADD CONSTRAINT hyperchart_schema_pkey PRIMARY KEY (version);


--
-- Name: hyperchart_snapshots hyperchart_snapshots_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.hyperchart_snapshots
    ADD CONSTRAINT hyperchart_snapshots_pkey PRIMARY KEY (run);


--
-- Name: hyperchart_tags hyperchart_tags_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.hyperchart_tags
    ADD CONSTRAINT hyperchart_tags_pkey PRIMARY KEY (tag, run);


--
-- Name: hyperchart_workers hyperchart_workers_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.hyperchart_workers
    ADD CONSTRAINT hyperchart_workers_pkey PRIMARY KEY (id);


--
-- Name: hyperchart_facts_rare; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX hyperchart_facts_rare ON public.hyperchart_facts USING btree (run, kind, seq) WHERE ((kind <> 'invoked'::text) AND (kind <> 'claimed'::text) AND (kind <> 'judged'::text) AND (kind <> 'spawned'::text) AND (kind <> 'bound'::text) AND (kind <> 'converted'::text) AND (kind <> 'enqueued'::text) AND (kind <> 'accepted'::text) AND (kind <> 'replied'::text) AND (kind <> 'actor_created'::text) AND (kind <> 'actor_closed'::text) AND (kind <> 'actor_stopped'::text));


--
-- Name: hyperchart_jobs_run; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX hyperchart_jobs_run ON public.hyperchart_jobs USING btree (run, ((outcome IS NOT NULL)));


--
-- Name: hyperchart_mail_unread; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX hyperchart_mail_unread ON public.hyperchart_mail USING btree (run, id) WHERE (NOT consumed);


--
-- Name: hyperchart_path_locks_holder; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX hyperchart_path_locks_holder ON public.hyperchart_path_locks USING btree (holder);


--
-- Name: hyperchart_placements_owing; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX hyperchart_placements_owing ON public.hyperchart_placements USING btree (run) WHERE owes_files;


--
-- Name: hyperchart_runs_chart; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX hyperchart_runs_chart ON public.hyperchart_runs USING btree ("left"(chart, 200), number);


--
-- Name: hyperchart_runs_drafts; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX hyperchart_runs_drafts ON public.hyperchart_runs USING btree (number) WHERE draft;


--
-- Name: hyperchart_runs_due; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX hyperchart_runs_due ON public.hyperchart_runs USING btree (parked, wake_at);


--
-- Name: hyperchart_runs_folded_id; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX hyperchart_runs_folded_id ON public.hyperchart_runs USING btree (lower(id));


--
-- Name: hyperchart_runs_status; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX hyperchart_runs_status ON public.hyperchart_runs USING btree (status, number);


--
-- Name: hyperchart_runs_undecided; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX hyperchart_runs_undecided ON public.hyperchart_runs USING btree (((epoch - status_epoch)));


--
-- Name: hyperchart_tags_run; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX hyperchart_tags_run ON public.hyperchart_tags USING btree (run);


--
-- Name: hyperchart_jobs hyperchart_jobs_run_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.hyperchart_jobs
    ADD CONSTRAINT hyperchart_jobs_run_fkey FOREIGN KEY (run) REFERENCES public.hyperchart_placements(run) ON DELETE CASCADE;


--
-- Name: hyperchart_mail hyperchart_mail_run_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.hyperchart_mail
    ADD CONSTRAINT hyperchart_mail_run_fkey FOREIGN KEY (run) REFERENCES public.hyperchart_runs(number) ON DELETE CASCADE;


--
-- Name: hyperchart_placements hyperchart_placements_run_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.hyperchart_placements
    ADD CONSTRAINT hyperchart_placements_run_fkey FOREIGN KEY (run) REFERENCES public.hyperchart_runs(number) ON DELETE CASCADE;


--
-- Name: hyperchart_reviews hyperchart_reviews_run_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.hyperchart_reviews
    ADD CONSTRAINT hyperchart_reviews_run_fkey FOREIGN KEY (run) REFERENCES public.hyperchart_runs(number) ON DELETE CASCADE;


--
-- Name: hyperchart_snapshots hyperchart_snapshots_run_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.hyperchart_snapshots
    ADD CONSTRAINT hyperchart_snapshots_run_fkey FOREIGN KEY (run) REFERENCES public.hyperchart_runs(number) ON DELETE CASCADE;


--
-- Name: hyperchart_tags hyperchart_tags_run_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.hyperchart_tags
    ADD CONSTRAINT hyperchart_tags_run_fkey FOREIGN KEY (run) REFERENCES public.hyperchart_runs(number) ON DELETE CASCADE;


--
-- PostgreSQL database dump complete
--



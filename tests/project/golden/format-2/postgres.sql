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
-- Data for Name: hyperchart_cluster; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.hyperchart_cluster (id) FROM stdin;
6c3840b6ad9e
\.


--
-- Data for Name: hyperchart_facts; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.hyperchart_facts (run, seq, kind, format, checksum, body) FROM stdin;
1	1	run_started	2	3760185333	{"kind":"run_started","seq":1,"at":1798568732900,"pin":{"document":{"id":"merged","initial":"items","states":{"items":{"kind":"map","over":["one","two"],"worktree":true,"initial":"edit","states":{"edit":{"action":{"kind":"function","module":"./steps.py","name":"edit","args":{"text":"${{ item() }}"}},"transitions":{"DONE":"done"}},"done":{"kind":"final"}},"on_done":"done"},"done":{"kind":"final"}}},"directory":"/tmp/golden/postgres/project","file":"/tmp/golden/postgres/project/merged.yaml","sources":{"steps.py:edit":"def edit(text: str, *, delays: tuple[float, ...]=(0.5,)) -> str:\\n    for _, delay in enumerate(delays):\\n        time.sleep(delay)\\n    (hc.context().workdir / 'shared.txt').write_text(f\\"{text!r} {'it' + 's'}\\\\n\\")\\n    return text"}},"args":{},"workdir":"/tmp/golden/postgres/project","host":"vm","salt":"3b62857069edae9f62bb3def","options":{},"commit":"cf1b572c597aca26d031ef84225b265289e1811a","generated_id":""}
1	2	spawned	2	3678856959	{"kind":"spawned","seq":2,"at":1798568734004,"path":"items","visit":1,"items":{"0":"one","1":"two"}}
1	3	invoked	2	222773787	{"kind":"invoked","seq":3,"at":1798568734004,"path":"items#0.edit","visit":1,"action":"function","definition":"423010e7868a229f7a25","inputs":"5341eae4c30a8ebeaec2"}
1	4	invoked	2	1257827111	{"kind":"invoked","seq":4,"at":1798568734004,"path":"items#1.edit","visit":1,"action":"function","definition":"423010e7868a229f7a25","inputs":"f989ac61e37c6579ed1b"}
1	5	claimed	2	896145949	{"kind":"claimed","seq":5,"at":1798568735225,"path":"items#0.edit","invocation":3,"event":"DONE","output":"one","commit":"7c510e6324bbf22b16f29eeb2dc3d1b5bf3c9ba8"}
1	6	claimed	2	3773369209	{"kind":"claimed","seq":6,"at":1798568735415,"path":"items#1.edit","invocation":4,"event":"DONE","output":"two","commit":"317252234c498c245c27af424eb9f66d42da9e16"}
1	7	merged	2	282342291	{"kind":"merged","seq":7,"at":1798568735872,"path":"items#0","commit":"a5b6795830aae737276c64fda3c57605ac188575"}
1	8	conflicted	2	3547747564	{"kind":"conflicted","seq":8,"at":1798568736317,"path":"items#1","files":["shared.txt"],"commit":"a5b6795830aae737276c64fda3c57605ac188575"}
1	9	run_ended	2	3579672491	{"kind":"run_ended","seq":9,"at":1798568736318,"path":"done","outcome":"complete"}
1	10	notified	2	3529380083	{"kind":"notified","seq":10,"at":1798568736383,"about":9}
2	1	run_started	2	3615573216	{"kind":"run_started","seq":1,"at":1798568741353,"pin":{"document":{"id":"every","output":"${{ join_result_of('items.ask', 'stdout') }}","actor_templates":{"Echo":{"protocol":{"SAY":{"input":{"type":"string"},"reply":{"type":"object"}}},"initial":"idle","states":{"idle":{"kind":"receive","on":{"SAY":"say"}},"say":{"action":{"kind":"script","command":"cat","stdin":"${{ message_input('SAY') }}","exit_events":{"0":"DONE"}},"transitions":{"DONE":"answer"}},"answer":{"kind":"reply","output":"${{ result('say') }}","target":"idle"}}}},"initial":"write","states":{"write":{"action":{"kind":"script","command":"sh","args":["-c","echo été > note.txt"],"artifacts":{"note":"note.txt"}},"validate":{"kind":"script","command":"true"},"transitions":{"DONE":"tamper"}},"tamper":{"action":{"kind":"script","command":"sh","args":["-c","echo other > note.txt"]},"transitions":{"DONE":"flaky"}},"flaky":{"action":{"kind":"script","command":"false","env":{"NOTE":"${{ artifact_of('write') }}"}},"backoff":{"attempts":2,"initial_ms":10},"on_error":"slow","transitions":{"DONE":"slow"}},"slow":{"action":{"kind":"script","command":"sleep","args":[60]},"after":{"delay_ms":100,"target":"crash"},"transitions":{"DONE":"crash"}},"crash":{"action":{"kind":"script","command":"sh","args":["-c","kill -9 $PPID"]},"on_crash":"ask","transitions":{"DONE":"think"}},"think":{"action":{"kind":"agent","name":"thinker","task":"Think."},"transitions":{"DONE":"items"}},"items":{"kind":"map","over":["north","south"],"actors":{"echo":{"template":"Echo","pool":2}},"initial":"ask","states":{"ask":{"kind":"call","to":"echo","event":"SAY","input":"${{ item() }}","target":"done"},"done":{"kind":"final"}},"on_done":"approve"},"approve":{"action":{"kind":"user","prompt":"Which?"},"transitions":{"END":"done","READ":"read"}},"read":{"action":{"kind":"script","command":"sh","args":["-c","cp \\"$NOTE\\" copy.txt"],"env":{"NOTE":"${{ artifact_of('write') }}"}},"transitions":{"DONE":"done"}},"done":{"kind":"final"}}},"directory":"/tmp/golden/postgres/project","file":"/tmp/golden/postgres/project/every.yaml","agents":{"thinker":{"prompt":"You think."}}},"args":{},"workdir":"/tmp/golden/postgres/project","host":"vm","salt":"0b9ca490cae7baa5630c154e","options":{},"generated_id":""}
2	2	invoked	2	1774974773	{"kind":"invoked","seq":2,"at":1798568741538,"path":"write","visit":1,"action":"script","definition":"e4a9abdc5d47d866026f","inputs":"b276863a49ef0fb893b3","guarded":true}
2	3	claimed	2	2267392520	{"kind":"claimed","seq":3,"at":1798568741734,"path":"write","invocation":2,"event":"DONE","artifacts":{"note":{"path":"note.txt","sha256":"ac68ea8c75b70bbdab368d1d15defd92dbac45088a633fe8bab3355cb895dd77","size":6}}}
2	4	judged	2	4238389724	{"kind":"judged","seq":4,"at":1798568741806,"path":"write","invocation":2,"ok":true}
2	5	invoked	2	3696634608	{"kind":"invoked","seq":5,"at":1798568741806,"path":"tamper","visit":1,"action":"script","definition":"cad44f67c98d57a2e076","inputs":"4ae4acf2f802f6f5210f"}
2	6	claimed	2	1926559788	{"kind":"claimed","seq":6,"at":1798568741837,"path":"tamper","invocation":5,"event":"DONE"}
2	7	invoked	2	320761396	{"kind":"invoked","seq":7,"at":1798568741837,"path":"flaky","visit":1,"action":"script","definition":"f81e1e5216bf6a661af2","inputs":"786e634149436752820e"}
2	8	file_saved	2	2086632684	{"kind":"file_saved","seq":8,"at":1798568741876,"file":"note.txt","saved_as":"/tmp/golden/postgres/project/.hyperchart/saved/every/m1t0ld5_/note.txt"}
2	9	deferred	2	1108780954	{"kind":"deferred","seq":9,"at":1798568741910,"path":"flaky","invocation":7,"until":1798568741921,"cause":"backoff","message":"false exited with status 1"}
2	10	restarted	2	2384977015	{"kind":"restarted","seq":10,"at":1798568741925,"path":"flaky","invocation":7}
2	11	failed	2	486807054	{"kind":"failed","seq":11,"at":1798568742011,"path":"flaky","invocation":7,"code":"SCRIPT_FAILED","message":"false exited with status 1"}
2	12	invoked	2	1638106396	{"kind":"invoked","seq":12,"at":1798568742011,"path":"slow","visit":1,"action":"script","definition":"10be067f1df7722cb047","inputs":"4ae4acf2f802f6f5210f"}
2	13	deadline_passed	2	3426224242	{"kind":"deadline_passed","seq":13,"at":1798568742123,"path":"slow","invocation":12}
2	14	invoked	2	3357607671	{"kind":"invoked","seq":14,"at":1798568742112,"path":"crash","visit":1,"action":"script","definition":"a5d121b7ab178a531896","inputs":"4ae4acf2f802f6f5210f"}
2	15	doubted	2	2320500343	{"kind":"doubted","seq":15,"at":1798568747403,"path":"crash","invocation":14}
2	16	notified	2	2110723960	{"kind":"notified","seq":16,"at":1798568747426,"about":15}
2	17	claimed	2	3292060864	{"kind":"claimed","seq":17,"at":1798568749762,"path":"crash","invocation":14,"event":"DONE","by":{"gate":15,"who":"author@vm","followed":{"note.txt":"ac68ea8c75b70bbdab368d1d15defd92dbac45088a633fe8bab3355cb895dd77"}}}
2	18	invoked	2	3155622291	{"kind":"invoked","seq":18,"at":1798568749806,"path":"think","visit":1,"action":"agent","definition":"b731bfeb6641f5d039a9","inputs":"1acd11b8ce3d6f4f9f2a","text":"Think."}
2	19	steered	2	2025227897	{"kind":"steered","seq":19,"at":1798568755813,"path":"think","invocation":18,"message":"Be brief.","who":"author@vm"}
2	20	spent	2	663133643	{"kind":"spent","seq":20,"at":1798568757471,"path":"think","invocation":18,"usage":{"model":"openai-chat:scripted","input_tokens":1000,"output_tokens":100,"cost_usd":0.003}}
2	21	spent	2	1805609138	{"kind":"spent","seq":21,"at":1798568757528,"path":"think","invocation":18,"usage":{"model":"openai-chat:scripted","input_tokens":1000,"output_tokens":100,"cost_usd":0.003}}
2	32	claimed	2	303444095	{"kind":"claimed","seq":32,"at":1798568757683,"path":"items#1.@echo.$worker-0.say","invocation":31,"event":"DONE","output":{"exit_code":0,"stdout":"south","stderr":""}}
2	33	replied	2	1778267066	{"kind":"replied","seq":33,"at":1798568757683,"path":"items#1.@echo.$worker-0.answer","message":"items#1.ask:1:0","output":{"exit_code":0,"stdout":"south","stderr":""}}
2	34	actor_closed	2	2157399597	{"kind":"actor_closed","seq":34,"at":1798568757683,"path":"items#1.@echo"}
2	35	actor_stopped	2	4292109221	{"kind":"actor_stopped","seq":35,"at":1798568757683,"path":"items#1.@echo"}
2	41	notified	2	2652156328	{"kind":"notified","seq":41,"at":1798568757719,"about":40}
2	22	claimed	2	3021275078	{"kind":"claimed","seq":22,"at":1798568757548,"path":"think","invocation":18,"event":"DONE"}
2	23	spawned	2	1147123408	{"kind":"spawned","seq":23,"at":1798568757548,"path":"items","visit":1,"items":{"0":"north","1":"south"}}
2	24	actor_created	2	3204374800	{"kind":"actor_created","seq":24,"at":1798568757548,"path":"items#0.@echo","input":{},"workers":2}
2	25	enqueued	2	3506101531	{"kind":"enqueued","seq":25,"at":1798568757548,"path":"items#0.ask","visit":1,"to":"items#0.@echo","event":"SAY","inputs":["north"]}
2	26	actor_created	2	2396400203	{"kind":"actor_created","seq":26,"at":1798568757548,"path":"items#1.@echo","input":{},"workers":2}
2	27	enqueued	2	2955482113	{"kind":"enqueued","seq":27,"at":1798568757548,"path":"items#1.ask","visit":1,"to":"items#1.@echo","event":"SAY","inputs":["south"]}
2	28	accepted	2	3761449785	{"kind":"accepted","seq":28,"at":1798568757548,"path":"items#0.@echo","message":"items#0.ask:1:0"}
2	29	accepted	2	256290930	{"kind":"accepted","seq":29,"at":1798568757548,"path":"items#1.@echo","message":"items#1.ask:1:0"}
2	30	invoked	2	1535901337	{"kind":"invoked","seq":30,"at":1798568757548,"path":"items#0.@echo.$worker-0.say","visit":1,"action":"script","definition":"7f6f4a37bbd6b4270788","inputs":"f8d0a2fa59f85d4cb209"}
2	31	invoked	2	2554861952	{"kind":"invoked","seq":31,"at":1798568757548,"path":"items#1.@echo.$worker-0.say","visit":1,"action":"script","definition":"7f6f4a37bbd6b4270788","inputs":"6c7c61fbc337d1bce464"}
2	36	claimed	2	2761328499	{"kind":"claimed","seq":36,"at":1798568757699,"path":"items#0.@echo.$worker-0.say","invocation":30,"event":"DONE","output":{"exit_code":0,"stdout":"north","stderr":""}}
2	37	replied	2	2242709688	{"kind":"replied","seq":37,"at":1798568757699,"path":"items#0.@echo.$worker-0.answer","message":"items#0.ask:1:0","output":{"exit_code":0,"stdout":"north","stderr":""}}
2	38	actor_closed	2	3993791946	{"kind":"actor_closed","seq":38,"at":1798568757699,"path":"items#0.@echo"}
2	39	actor_stopped	2	2437890114	{"kind":"actor_stopped","seq":39,"at":1798568757699,"path":"items#0.@echo"}
2	40	invoked	2	769342250	{"kind":"invoked","seq":40,"at":1798568757699,"path":"approve","visit":1,"action":"user","definition":"84de975259ec476f23a8","inputs":"fd989629f48e4012b6f9","text":"Which?"}
3	1	run_started	2	4037097714	{"kind":"run_started","seq":1,"at":1798568766913,"pin":{"document":{"id":"typed","initial":"first","states":{"first":{"kind":"subchart","chart":{"id":"inner","args":{"code":{"schema":{"title":"Code","type":"string","x-python-type":{"module":"./typed.py","name":"Ticket","field":"code"}}}},"args_schema":{"additionalProperties":false,"properties":{"code":{"title":"Code","type":"string"}},"required":["code"],"title":"Ticket","type":"object","contract":{"id":"Ticket","version":"656ed67c362447deccd5","module":"./typed.py","name":"Ticket"},"x-python-type":{"module":"./typed.py","name":"Ticket"}},"initial":"work","states":{"work":{"action":{"kind":"script","command":"true"},"transitions":{"DONE":"done"}},"done":{"kind":"final"}},"output":{"code":"cd"},"output_schema":{"x-python-type":{"module":"./typed.py","name":"Ticket"}},"base":"."},"args":{"code":"ab"},"on_done":"crash"},"crash":{"action":{"kind":"script","command":"sh","args":["-c","[ -e crashed ] || { touch crashed; kill -9 $PPID; }"]},"transitions":{"DONE":"think"},"on_crash":"ask"},"think":{"action":{"kind":"agent","name":"thinker","task":"Think."},"transitions":{"DONE":"approve"},"backoff":{"attempts":1}},"approve":{"action":{"kind":"user","prompt":"${{ result('first', 'code') }}"},"transitions":{"END":"done"}},"done":{"kind":"final"}},"output":"${{ result('first', 'code') }}"},"directory":"/tmp/golden/postgres/project","file":"/tmp/golden/postgres/project/typed.py","variable":"chart","agents":{"thinker":{"prompt":"You think."}}},"args":{},"workdir":"/tmp/golden/postgres/project","host":"vm","salt":"28e52f7d4546065ac38e3024","options":{},"generated_id":"","tags":{"tenant":"north"}}
3	2	bound	2	1939016571	{"kind":"bound","seq":2,"at":1798568767150,"path":"first","given":{"code":"ab"},"values":{"code":"AB"}}
3	3	invoked	2	4087698766	{"kind":"invoked","seq":3,"at":1798568767150,"path":"first.work","visit":1,"action":"script","definition":"94e08cb3b8d6ffe3ea58","inputs":"4ae4acf2f802f6f5210f"}
3	4	claimed	2	2663984596	{"kind":"claimed","seq":4,"at":1798568767254,"path":"first.work","invocation":3,"event":"DONE"}
3	5	converted	2	4211607671	{"kind":"converted","seq":5,"at":1798568767254,"path":"","subchart":"first","part":"output","given":{"code":"cd"},"value":{"code":"CD"}}
3	6	invoked	2	3168789864	{"kind":"invoked","seq":6,"at":1798568767254,"path":"crash","visit":1,"action":"script","definition":"4a9bb06bcc78003425d3","inputs":"4ae4acf2f802f6f5210f"}
3	7	doubted	2	2305659371	{"kind":"doubted","seq":7,"at":1798568773721,"path":"crash","invocation":6}
3	8	notified	2	1835667657	{"kind":"notified","seq":8,"at":1798568773751,"about":7}
3	9	gate_answered	2	355317954	{"kind":"gate_answered","seq":9,"at":1798568776843,"path":"crash","invocation":6,"event":"RETRY","by":{"gate":7,"who":"author@vm"}}
3	10	restarted	2	1390114628	{"kind":"restarted","seq":10,"at":1798568776878,"path":"crash","invocation":6}
3	11	claimed	2	233989529	{"kind":"claimed","seq":11,"at":1798568776933,"path":"crash","invocation":6,"event":"DONE"}
3	12	invoked	2	3699579338	{"kind":"invoked","seq":12,"at":1798568776933,"path":"think","visit":1,"action":"agent","definition":"b731bfeb6641f5d039a9","inputs":"1acd11b8ce3d6f4f9f2a","text":"Think."}
3	13	failed	2	1457704643	{"kind":"failed","seq":13,"at":1798568780582,"path":"think","invocation":12,"code":"PROVIDER_UNAVAILABLE","message":"scripted answered with status 503: Overloaded. (type: api_error)"}
3	14	run_ended	2	448685308	{"kind":"run_ended","seq":14,"at":1798568780582,"path":"think","outcome":"failed","error":{"code":"PROVIDER_UNAVAILABLE","path":"think","message":"scripted answered with status 503: Overloaded. (type: api_error)"}}
3	15	notified	2	2384671337	{"kind":"notified","seq":15,"at":1798568780595,"about":14}
3	16	revised	2	3945148991	{"kind":"revised","seq":16,"at":1798568786784,"operation":"retry","targets":["think"],"voided":[[13,14]]}
3	17	retried	2	2647600294	{"kind":"retried","seq":17,"at":1798568786784,"path":"think","invocation":12}
3	18	restarted	2	448249503	{"kind":"restarted","seq":18,"at":1798568786826,"path":"think","invocation":12}
3	20	claimed	2	274359380	{"kind":"claimed","seq":20,"at":1798568787099,"path":"think","invocation":12,"event":"DONE"}
3	19	spent	2	1408010655	{"kind":"spent","seq":19,"at":1798568787079,"path":"think","invocation":12,"usage":{"model":"openai-chat:scripted","input_tokens":1000,"output_tokens":100,"cost_usd":0.003}}
3	22	notified	2	1264839622	{"kind":"notified","seq":22,"at":1798568787110,"about":21}
3	21	invoked	2	4227841387	{"kind":"invoked","seq":21,"at":1798568787099,"path":"approve","visit":1,"action":"user","definition":"21f0f3a0b553770e72e5","inputs":"2cf2ffb26e6589624b91","text":"CD"}
3	23	moved	2	2302215059	{"kind":"moved","seq":23,"at":1798568789758,"folders":{"/tmp/golden/postgres/project":"/tmp/golden/postgres/moved"},"home":"/tmp/golden/postgres/moved/.hyperchart","project":"/tmp/golden/postgres/moved","host":"vm"}
3	24	stopped	2	268301445	{"kind":"stopped","seq":24,"at":1798568789827,"code":"STOPPED","message":"it was stopped by author@vm"}
3	25	moved	2	2056283336	{"kind":"moved","seq":25,"at":1798568791347,"folders":{"/tmp/golden/postgres/moved":"/tmp/golden/postgres/project"},"home":"/tmp/golden/postgres/project/.hyperchart","project":"/tmp/golden/postgres/project","host":"vm"}
3	26	resumed	2	3017319936	{"kind":"resumed","seq":26,"at":1798568796578}
2	42	stopped	2	3702997944	{"kind":"stopped","seq":42,"at":1798568800438,"code":"STOPPED","message":"it was stopped by author@vm"}
2	43	configured	2	1554209214	{"kind":"configured","seq":43,"at":1798568807358,"options":{"max_tokens":100000}}
2	44	resumed	2	4012211934	{"kind":"resumed","seq":44,"at":1798568807358}
2	45	revised	2	3158651132	{"kind":"revised","seq":45,"at":1798568812972,"operation":"redo","targets":["items#1"],"voided":[[26,27],[29,29],[31,35],[40,40]]}
2	46	actor_created	2	3995380241	{"kind":"actor_created","seq":46,"at":1798568813002,"path":"items#1.@echo","input":{},"workers":2}
2	47	enqueued	2	3322796117	{"kind":"enqueued","seq":47,"at":1798568813002,"path":"items#1.ask","visit":1,"to":"items#1.@echo","event":"SAY","inputs":["south"]}
2	48	accepted	2	3976875694	{"kind":"accepted","seq":48,"at":1798568813002,"path":"items#1.@echo","message":"items#1.ask:1:0"}
2	49	invoked	2	68102637	{"kind":"invoked","seq":49,"at":1798568813002,"path":"items#1.@echo.$worker-0.say","visit":1,"action":"script","definition":"7f6f4a37bbd6b4270788","inputs":"6c7c61fbc337d1bce464"}
2	50	claimed	2	4285385331	{"kind":"claimed","seq":50,"at":1798568813047,"path":"items#1.@echo.$worker-0.say","invocation":49,"event":"DONE","output":{"exit_code":0,"stdout":"south","stderr":""}}
2	51	replied	2	523016157	{"kind":"replied","seq":51,"at":1798568813047,"path":"items#1.@echo.$worker-0.answer","message":"items#1.ask:1:0","output":{"exit_code":0,"stdout":"south","stderr":""}}
2	52	actor_closed	2	3880103817	{"kind":"actor_closed","seq":52,"at":1798568813047,"path":"items#1.@echo"}
2	53	actor_stopped	2	2550563329	{"kind":"actor_stopped","seq":53,"at":1798568813047,"path":"items#1.@echo"}
2	54	invoked	2	3610160040	{"kind":"invoked","seq":54,"at":1798568813047,"path":"approve","visit":1,"action":"user","definition":"84de975259ec476f23a8","inputs":"fd989629f48e4012b6f9","text":"Which?"}
2	55	notified	2	1213795926	{"kind":"notified","seq":55,"at":1798568813056,"about":54}
4	1	run_started	2	3615573216	{"kind":"run_started","seq":1,"at":1798568741353,"pin":{"document":{"id":"every","output":"${{ join_result_of('items.ask', 'stdout') }}","actor_templates":{"Echo":{"protocol":{"SAY":{"input":{"type":"string"},"reply":{"type":"object"}}},"initial":"idle","states":{"idle":{"kind":"receive","on":{"SAY":"say"}},"say":{"action":{"kind":"script","command":"cat","stdin":"${{ message_input('SAY') }}","exit_events":{"0":"DONE"}},"transitions":{"DONE":"answer"}},"answer":{"kind":"reply","output":"${{ result('say') }}","target":"idle"}}}},"initial":"write","states":{"write":{"action":{"kind":"script","command":"sh","args":["-c","echo été > note.txt"],"artifacts":{"note":"note.txt"}},"validate":{"kind":"script","command":"true"},"transitions":{"DONE":"tamper"}},"tamper":{"action":{"kind":"script","command":"sh","args":["-c","echo other > note.txt"]},"transitions":{"DONE":"flaky"}},"flaky":{"action":{"kind":"script","command":"false","env":{"NOTE":"${{ artifact_of('write') }}"}},"backoff":{"attempts":2,"initial_ms":10},"on_error":"slow","transitions":{"DONE":"slow"}},"slow":{"action":{"kind":"script","command":"sleep","args":[60]},"after":{"delay_ms":100,"target":"crash"},"transitions":{"DONE":"crash"}},"crash":{"action":{"kind":"script","command":"sh","args":["-c","kill -9 $PPID"]},"on_crash":"ask","transitions":{"DONE":"think"}},"think":{"action":{"kind":"agent","name":"thinker","task":"Think."},"transitions":{"DONE":"items"}},"items":{"kind":"map","over":["north","south"],"actors":{"echo":{"template":"Echo","pool":2}},"initial":"ask","states":{"ask":{"kind":"call","to":"echo","event":"SAY","input":"${{ item() }}","target":"done"},"done":{"kind":"final"}},"on_done":"approve"},"approve":{"action":{"kind":"user","prompt":"Which?"},"transitions":{"END":"done","READ":"read"}},"read":{"action":{"kind":"script","command":"sh","args":["-c","cp \\"$NOTE\\" copy.txt"],"env":{"NOTE":"${{ artifact_of('write') }}"}},"transitions":{"DONE":"done"}},"done":{"kind":"final"}}},"directory":"/tmp/golden/postgres/project","file":"/tmp/golden/postgres/project/every.yaml","agents":{"thinker":{"prompt":"You think."}}},"args":{},"workdir":"/tmp/golden/postgres/project","host":"vm","salt":"0b9ca490cae7baa5630c154e","options":{},"generated_id":""}
4	2	invoked	2	1774974773	{"kind":"invoked","seq":2,"at":1798568741538,"path":"write","visit":1,"action":"script","definition":"e4a9abdc5d47d866026f","inputs":"b276863a49ef0fb893b3","guarded":true}
4	3	claimed	2	2267392520	{"kind":"claimed","seq":3,"at":1798568741734,"path":"write","invocation":2,"event":"DONE","artifacts":{"note":{"path":"note.txt","sha256":"ac68ea8c75b70bbdab368d1d15defd92dbac45088a633fe8bab3355cb895dd77","size":6}}}
4	4	judged	2	4238389724	{"kind":"judged","seq":4,"at":1798568741806,"path":"write","invocation":2,"ok":true}
4	5	invoked	2	3696634608	{"kind":"invoked","seq":5,"at":1798568741806,"path":"tamper","visit":1,"action":"script","definition":"cad44f67c98d57a2e076","inputs":"4ae4acf2f802f6f5210f"}
4	6	claimed	2	1926559788	{"kind":"claimed","seq":6,"at":1798568741837,"path":"tamper","invocation":5,"event":"DONE"}
4	7	invoked	2	320761396	{"kind":"invoked","seq":7,"at":1798568741837,"path":"flaky","visit":1,"action":"script","definition":"f81e1e5216bf6a661af2","inputs":"786e634149436752820e"}
4	8	file_saved	2	2086632684	{"kind":"file_saved","seq":8,"at":1798568741876,"file":"note.txt","saved_as":"/tmp/golden/postgres/project/.hyperchart/saved/every/m1t0ld5_/note.txt"}
4	9	deferred	2	1108780954	{"kind":"deferred","seq":9,"at":1798568741910,"path":"flaky","invocation":7,"until":1798568741921,"cause":"backoff","message":"false exited with status 1"}
4	10	restarted	2	2384977015	{"kind":"restarted","seq":10,"at":1798568741925,"path":"flaky","invocation":7}
4	11	failed	2	486807054	{"kind":"failed","seq":11,"at":1798568742011,"path":"flaky","invocation":7,"code":"SCRIPT_FAILED","message":"false exited with status 1"}
4	12	invoked	2	1638106396	{"kind":"invoked","seq":12,"at":1798568742011,"path":"slow","visit":1,"action":"script","definition":"10be067f1df7722cb047","inputs":"4ae4acf2f802f6f5210f"}
4	13	deadline_passed	2	3426224242	{"kind":"deadline_passed","seq":13,"at":1798568742123,"path":"slow","invocation":12}
4	14	invoked	2	3357607671	{"kind":"invoked","seq":14,"at":1798568742112,"path":"crash","visit":1,"action":"script","definition":"a5d121b7ab178a531896","inputs":"4ae4acf2f802f6f5210f"}
4	15	doubted	2	2320500343	{"kind":"doubted","seq":15,"at":1798568747403,"path":"crash","invocation":14}
4	16	notified	2	2110723960	{"kind":"notified","seq":16,"at":1798568747426,"about":15}
4	17	claimed	2	3292060864	{"kind":"claimed","seq":17,"at":1798568749762,"path":"crash","invocation":14,"event":"DONE","by":{"gate":15,"who":"author@vm","followed":{"note.txt":"ac68ea8c75b70bbdab368d1d15defd92dbac45088a633fe8bab3355cb895dd77"}}}
4	18	invoked	2	3155622291	{"kind":"invoked","seq":18,"at":1798568749806,"path":"think","visit":1,"action":"agent","definition":"b731bfeb6641f5d039a9","inputs":"1acd11b8ce3d6f4f9f2a","text":"Think."}
4	19	steered	2	2025227897	{"kind":"steered","seq":19,"at":1798568755813,"path":"think","invocation":18,"message":"Be brief.","who":"author@vm"}
4	20	spent	2	663133643	{"kind":"spent","seq":20,"at":1798568757471,"path":"think","invocation":18,"usage":{"model":"openai-chat:scripted","input_tokens":1000,"output_tokens":100,"cost_usd":0.003}}
4	21	spent	2	1805609138	{"kind":"spent","seq":21,"at":1798568757528,"path":"think","invocation":18,"usage":{"model":"openai-chat:scripted","input_tokens":1000,"output_tokens":100,"cost_usd":0.003}}
4	22	claimed	2	3021275078	{"kind":"claimed","seq":22,"at":1798568757548,"path":"think","invocation":18,"event":"DONE"}
4	23	spawned	2	1147123408	{"kind":"spawned","seq":23,"at":1798568757548,"path":"items","visit":1,"items":{"0":"north","1":"south"}}
4	24	actor_created	2	3204374800	{"kind":"actor_created","seq":24,"at":1798568757548,"path":"items#0.@echo","input":{},"workers":2}
4	25	enqueued	2	3506101531	{"kind":"enqueued","seq":25,"at":1798568757548,"path":"items#0.ask","visit":1,"to":"items#0.@echo","event":"SAY","inputs":["north"]}
4	26	actor_created	2	2396400203	{"kind":"actor_created","seq":26,"at":1798568757548,"path":"items#1.@echo","input":{},"workers":2}
4	27	enqueued	2	2955482113	{"kind":"enqueued","seq":27,"at":1798568757548,"path":"items#1.ask","visit":1,"to":"items#1.@echo","event":"SAY","inputs":["south"]}
4	28	accepted	2	3761449785	{"kind":"accepted","seq":28,"at":1798568757548,"path":"items#0.@echo","message":"items#0.ask:1:0"}
4	29	accepted	2	256290930	{"kind":"accepted","seq":29,"at":1798568757548,"path":"items#1.@echo","message":"items#1.ask:1:0"}
4	30	invoked	2	1535901337	{"kind":"invoked","seq":30,"at":1798568757548,"path":"items#0.@echo.$worker-0.say","visit":1,"action":"script","definition":"7f6f4a37bbd6b4270788","inputs":"f8d0a2fa59f85d4cb209"}
4	31	invoked	2	2554861952	{"kind":"invoked","seq":31,"at":1798568757548,"path":"items#1.@echo.$worker-0.say","visit":1,"action":"script","definition":"7f6f4a37bbd6b4270788","inputs":"6c7c61fbc337d1bce464"}
4	32	claimed	2	303444095	{"kind":"claimed","seq":32,"at":1798568757683,"path":"items#1.@echo.$worker-0.say","invocation":31,"event":"DONE","output":{"exit_code":0,"stdout":"south","stderr":""}}
4	33	replied	2	1778267066	{"kind":"replied","seq":33,"at":1798568757683,"path":"items#1.@echo.$worker-0.answer","message":"items#1.ask:1:0","output":{"exit_code":0,"stdout":"south","stderr":""}}
4	34	actor_closed	2	2157399597	{"kind":"actor_closed","seq":34,"at":1798568757683,"path":"items#1.@echo"}
4	35	actor_stopped	2	4292109221	{"kind":"actor_stopped","seq":35,"at":1798568757683,"path":"items#1.@echo"}
4	36	claimed	2	2761328499	{"kind":"claimed","seq":36,"at":1798568757699,"path":"items#0.@echo.$worker-0.say","invocation":30,"event":"DONE","output":{"exit_code":0,"stdout":"north","stderr":""}}
4	37	replied	2	2242709688	{"kind":"replied","seq":37,"at":1798568757699,"path":"items#0.@echo.$worker-0.answer","message":"items#0.ask:1:0","output":{"exit_code":0,"stdout":"north","stderr":""}}
4	38	actor_closed	2	3993791946	{"kind":"actor_closed","seq":38,"at":1798568757699,"path":"items#0.@echo"}
4	39	actor_stopped	2	2437890114	{"kind":"actor_stopped","seq":39,"at":1798568757699,"path":"items#0.@echo"}
4	40	invoked	2	769342250	{"kind":"invoked","seq":40,"at":1798568757699,"path":"approve","visit":1,"action":"user","definition":"84de975259ec476f23a8","inputs":"fd989629f48e4012b6f9","text":"Which?"}
4	41	notified	2	2652156328	{"kind":"notified","seq":41,"at":1798568757719,"about":40}
4	42	stopped	2	3702997944	{"kind":"stopped","seq":42,"at":1798568800438,"code":"STOPPED","message":"it was stopped by author@vm"}
4	43	configured	2	1554209214	{"kind":"configured","seq":43,"at":1798568807358,"options":{"max_tokens":100000}}
4	44	resumed	2	4012211934	{"kind":"resumed","seq":44,"at":1798568807358}
4	45	revised	2	3158651132	{"kind":"revised","seq":45,"at":1798568812972,"operation":"redo","targets":["items#1"],"voided":[[26,27],[29,29],[31,35],[40,40]]}
4	46	actor_created	2	3995380241	{"kind":"actor_created","seq":46,"at":1798568813002,"path":"items#1.@echo","input":{},"workers":2}
4	47	enqueued	2	3322796117	{"kind":"enqueued","seq":47,"at":1798568813002,"path":"items#1.ask","visit":1,"to":"items#1.@echo","event":"SAY","inputs":["south"]}
4	48	accepted	2	3976875694	{"kind":"accepted","seq":48,"at":1798568813002,"path":"items#1.@echo","message":"items#1.ask:1:0"}
4	49	invoked	2	68102637	{"kind":"invoked","seq":49,"at":1798568813002,"path":"items#1.@echo.$worker-0.say","visit":1,"action":"script","definition":"7f6f4a37bbd6b4270788","inputs":"6c7c61fbc337d1bce464"}
4	50	claimed	2	4285385331	{"kind":"claimed","seq":50,"at":1798568813047,"path":"items#1.@echo.$worker-0.say","invocation":49,"event":"DONE","output":{"exit_code":0,"stdout":"south","stderr":""}}
4	51	replied	2	523016157	{"kind":"replied","seq":51,"at":1798568813047,"path":"items#1.@echo.$worker-0.answer","message":"items#1.ask:1:0","output":{"exit_code":0,"stdout":"south","stderr":""}}
4	52	actor_closed	2	3880103817	{"kind":"actor_closed","seq":52,"at":1798568813047,"path":"items#1.@echo"}
4	53	actor_stopped	2	2550563329	{"kind":"actor_stopped","seq":53,"at":1798568813047,"path":"items#1.@echo"}
4	54	invoked	2	3610160040	{"kind":"invoked","seq":54,"at":1798568813047,"path":"approve","visit":1,"action":"user","definition":"84de975259ec476f23a8","inputs":"fd989629f48e4012b6f9","text":"Which?"}
4	55	notified	2	1213795926	{"kind":"notified","seq":55,"at":1798568813056,"about":54}
4	56	revised	2	1221410990	{"kind":"revised","seq":56,"at":1798568815259,"operation":"fork","targets":["fact 55"],"voided":[[26,27],[29,29],[31,35],[40,40],[54,54]]}
4	57	forked	2	3604746129	{"kind":"forked","seq":57,"at":1798568815259,"parent":"every","workdir":"/tmp","host":"vm","salt":"7997574689eddaa87fe0ce7c","generated_id":""}
4	58	stopped	2	2023697956	{"kind":"stopped","seq":58,"at":1798568815259,"code":"FORKED","message":"it was forked from 'every' and not yet resumed"}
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
1	2	1798568749754	t	\\x72bf55293f3b99e92af8ac49fdec56ae7725600b4781fa69461cd57bb3840259	906d87c4 {"type":"respond","answer":{"gate":15,"event":"DONE","who":"author@vm"}}
2	2	1798568755799	t	\N	0b01df80 {"type":"steer","invocation":18,"message":"Be brief.","who":"author@vm"}
3	3	1798568776840	t	\\x7f8ec7efac01b6b190666f9b5e79cfa72868b64f721ca116a16093a0fea44989	5a1ff1d9 {"type":"respond","answer":{"gate":7,"event":"RETRY","who":"author@vm"}}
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
6069c811bf34a42ca6190119903cf6a3	0b9ca490cae7baa5630c154e	"flaky"	t
639797ac4b62e36589a97fde2afe445f	7997574689eddaa87fe0ce7c	""	f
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
1	merged	"merged"	1798568733537	f	t	1	10	\N	6365546393785010228	1798568731411	\N	fcdf052b {"run_id":"merged","chart":"merged","status":"complete","output":null,"error":null,"notify":null,"gates":[],"failed_items":[{"path":"items#1","message":"its merge conflicts in shared.txt"}],"usage":{"input_tokens":0,"output_tokens":0,"cost_usd":null},"waits":[],"tags":{},"workdir":"/tmp/golden/postgres/project","branch":"hyperchart/merged","worktree":"/tmp/golden/postgres/project/.hyperchart/postgres-runs/merged/worktrees/run","created_at":1798568732900,"updated_at":1798568736383,"driver":null,"home":"/tmp/golden/postgres/project/.hyperchart","version":"2bca75aca91d0c558284"}	"complete"	1	{}
3	typed	"typed"	1798568767055	f	t	6	26	\N	41535601044407303	1798568731411	\N	896e8d6d {"run_id":"typed","chart":"typed","status":"waiting","output":null,"error":null,"notify":null,"gates":[{"seq_id":21,"path":"approve","prompt":"CD","events":["END"],"reply_schema":null,"options":[],"expires_at":null}],"failed_items":[],"usage":{"input_tokens":1000,"output_tokens":100,"cost_usd":0.003},"waits":[],"tags":{"tenant":"north"},"workdir":"/tmp/golden/postgres/project","branch":null,"worktree":null,"created_at":1798568766913,"updated_at":1798568796578,"driver":null,"home":"/tmp/golden/postgres/project/.hyperchart","version":"19a5cc10165a703c08da"}	"waiting"	6	{"tenant":"north"}
2	every	"every"	1798568741456	f	t	6	55	\N	2320338475006156852	1798568731411	\N	d6034ddd {"run_id":"every","chart":"every","status":"waiting","output":null,"error":null,"notify":null,"gates":[{"seq_id":54,"path":"approve","prompt":"Which?","events":["END","READ"],"reply_schema":null,"options":[],"expires_at":null}],"failed_items":[],"usage":{"input_tokens":2000,"output_tokens":200,"cost_usd":0.006},"waits":[],"tags":{},"workdir":"/tmp/golden/postgres/project","branch":null,"worktree":null,"created_at":1798568741353,"updated_at":1798568813056,"driver":null,"home":"/tmp/golden/postgres/project/.hyperchart","version":"8e6a119f36906d631b74"}	"waiting"	6	{}
4	anywhere	"every"	1798568815102	f	t	1	58	\N	1983464752796030366	1798568731411	\N	7b079af8 {"run_id":"anywhere","chart":"every","status":"stopped","output":null,"error":{"code":"FORKED","path":"","message":"it was forked from 'every' and not yet resumed"},"notify":null,"gates":[],"failed_items":[],"usage":{"input_tokens":2000,"output_tokens":200,"cost_usd":0.006},"waits":[],"tags":{},"workdir":"/tmp","branch":null,"worktree":null,"created_at":1798568741353,"updated_at":1798568815259,"driver":null,"home":"/tmp/golden/postgres/project/.hyperchart","version":"8e6a119f36906d631b74"}	"stopped"	1	{}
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

SELECT pg_catalog.setval('public.hyperchart_mail_id_seq', 3, true);


--
-- Name: hyperchart_runs_number_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.hyperchart_runs_number_seq', 4, true);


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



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
    summary text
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
171f29e80a02
\.


--
-- Data for Name: hyperchart_facts; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.hyperchart_facts (run, seq, kind, format, checksum, body) FROM stdin;
1	1	run_started	1	2369012570	{"kind":"run_started","seq":1,"at":1798233468971,"pin":{"document":{"id":"merged","initial":"items","states":{"items":{"kind":"map","over":["one","two"],"worktree":true,"initial":"edit","states":{"edit":{"action":{"kind":"function","module":"./steps.py","name":"edit","args":{"text":"${{ item() }}"}},"transitions":{"DONE":"done"}},"done":{"kind":"final"}},"on_done":"done"},"done":{"kind":"final"}}},"directory":"/srv/golden/postgres/project","file":"/srv/golden/postgres/project/merged.yaml","sources":{"steps.py:edit":"def edit(text: str, *, delays: tuple[float, ...]=(0.5,)) -> str:\\n    for _, delay in enumerate(delays):\\n        time.sleep(delay)\\n    (hc.context().workdir / 'shared.txt').write_text(f\\"{text!r} {'it' + 's'}\\\\n\\")\\n    return text"}},"args":{},"workdir":"/srv/golden/postgres/project","host":"vm","salt":"337543a603035dffa6cda52d","options":{},"commit":"e3b5934b2ee18e56dae967f74787575fb644721a"}
1	2	spawned	1	819220680	{"kind":"spawned","seq":2,"at":1798233469545,"path":"items","visit":1,"items":{"0":"one","1":"two"}}
1	3	invoked	1	3766217510	{"kind":"invoked","seq":3,"at":1798233469545,"path":"items#0.edit","visit":1,"action":"function","definition":"423010e7868a229f7a25","inputs":"5341eae4c30a8ebeaec2"}
1	4	invoked	1	2814657050	{"kind":"invoked","seq":4,"at":1798233469545,"path":"items#1.edit","visit":1,"action":"function","definition":"423010e7868a229f7a25","inputs":"f989ac61e37c6579ed1b"}
1	5	claimed	1	616187477	{"kind":"claimed","seq":5,"at":1798233470275,"path":"items#0.edit","invocation":3,"event":"DONE","output":"one","commit":"15b8b3683aa8b603b5fc941aeee3693092fc7503"}
1	6	merged	1	2744953053	{"kind":"merged","seq":6,"at":1798233470497,"path":"items#0","commit":"e516f739c7541a6a9a42300ca60461ffb84842ac"}
1	7	claimed	1	4146349759	{"kind":"claimed","seq":7,"at":1798233470638,"path":"items#1.edit","invocation":4,"event":"DONE","output":"two","commit":"c289e466271f21696406ba5dcfa7fe9543b334de"}
1	8	conflicted	1	2888737739	{"kind":"conflicted","seq":8,"at":1798233470844,"path":"items#1","files":["shared.txt"],"commit":"e516f739c7541a6a9a42300ca60461ffb84842ac"}
1	9	run_ended	1	3265186124	{"kind":"run_ended","seq":9,"at":1798233470844,"path":"done","outcome":"complete"}
1	10	notified	1	4128583223	{"kind":"notified","seq":10,"at":1798233470881,"about":9}
2	1	run_started	1	2257410946	{"kind":"run_started","seq":1,"at":1798233475220,"pin":{"document":{"id":"every","output":"${{ join_result_of('items.ask', 'stdout') }}","actor_templates":{"Echo":{"protocol":{"SAY":{"input":{"type":"string"},"reply":{"type":"object"}}},"initial":"idle","states":{"idle":{"kind":"receive","on":{"SAY":"say"}},"say":{"action":{"kind":"script","command":"cat","stdin":"${{ message_input('SAY') }}","exit_events":{"0":"DONE"}},"transitions":{"DONE":"answer"}},"answer":{"kind":"reply","output":"${{ result('say') }}","target":"idle"}}}},"initial":"write","states":{"write":{"action":{"kind":"script","command":"sh","args":["-c","echo été > note.txt"],"artifacts":{"note":"note.txt"}},"validate":{"kind":"script","command":"true"},"transitions":{"DONE":"tamper"}},"tamper":{"action":{"kind":"script","command":"sh","args":["-c","echo other > note.txt"]},"transitions":{"DONE":"flaky"}},"flaky":{"action":{"kind":"script","command":"false","env":{"NOTE":"${{ artifact_of('write') }}"}},"backoff":{"attempts":2,"initial_ms":10},"on_error":"slow","transitions":{"DONE":"slow"}},"slow":{"action":{"kind":"script","command":"sleep","args":[60]},"after":{"delay_ms":100,"target":"crash"},"transitions":{"DONE":"crash"}},"crash":{"action":{"kind":"script","command":"sh","args":["-c","kill -9 $PPID"]},"on_crash":"ask","transitions":{"DONE":"think"}},"think":{"action":{"kind":"agent","name":"thinker","task":"Think."},"transitions":{"DONE":"items"}},"items":{"kind":"map","over":["north","south"],"actors":{"echo":{"template":"Echo","pool":2}},"initial":"ask","states":{"ask":{"kind":"call","to":"echo","event":"SAY","input":"${{ item() }}","target":"done"},"done":{"kind":"final"}},"on_done":"approve"},"approve":{"action":{"kind":"user","prompt":"Which?"},"transitions":{"END":"done","READ":"read"}},"read":{"action":{"kind":"script","command":"sh","args":["-c","cp \\"$NOTE\\" copy.txt"],"env":{"NOTE":"${{ artifact_of('write') }}"}},"transitions":{"DONE":"done"}},"done":{"kind":"final"}}},"directory":"/srv/golden/postgres/project","file":"/srv/golden/postgres/project/every.yaml","agents":{"thinker":{"prompt":"You think."}}},"args":{},"workdir":"/srv/golden/postgres/project","host":"vm","salt":"d097f8e59e7c8842754a6df8","options":{}}
2	2	invoked	1	2522268768	{"kind":"invoked","seq":2,"at":1798233475288,"path":"write","visit":1,"action":"script","definition":"e4a9abdc5d47d866026f","inputs":"b276863a49ef0fb893b3","guarded":true}
2	3	claimed	1	2107688710	{"kind":"claimed","seq":3,"at":1798233475327,"path":"write","invocation":2,"event":"DONE","artifacts":{"note":{"path":"note.txt","sha256":"ac68ea8c75b70bbdab368d1d15defd92dbac45088a633fe8bab3355cb895dd77","size":6}}}
2	4	judged	1	2898371273	{"kind":"judged","seq":4,"at":1798233475358,"path":"write","invocation":2,"ok":true}
2	5	invoked	1	1858191859	{"kind":"invoked","seq":5,"at":1798233475358,"path":"tamper","visit":1,"action":"script","definition":"cad44f67c98d57a2e076","inputs":"4ae4acf2f802f6f5210f"}
2	6	claimed	1	3715939190	{"kind":"claimed","seq":6,"at":1798233475389,"path":"tamper","invocation":5,"event":"DONE"}
2	7	invoked	1	2689003390	{"kind":"invoked","seq":7,"at":1798233475389,"path":"flaky","visit":1,"action":"script","definition":"f81e1e5216bf6a661af2","inputs":"786e634149436752820e"}
2	8	file_saved	1	3924283516	{"kind":"file_saved","seq":8,"at":1798233475403,"file":"note.txt","saved_as":"/srv/golden/postgres/project/.hyperchart/saved/1/note.txt"}
2	9	deferred	1	2064367644	{"kind":"deferred","seq":9,"at":1798233475431,"path":"flaky","invocation":7,"until":1798233475441,"cause":"backoff","message":"false exited with status 1"}
2	10	restarted	1	421069758	{"kind":"restarted","seq":10,"at":1798233475441,"path":"flaky","invocation":7}
2	11	failed	1	2481804285	{"kind":"failed","seq":11,"at":1798233475473,"path":"flaky","invocation":7,"code":"SCRIPT_FAILED","message":"false exited with status 1"}
2	12	invoked	1	1593648556	{"kind":"invoked","seq":12,"at":1798233475473,"path":"slow","visit":1,"action":"script","definition":"10be067f1df7722cb047","inputs":"4ae4acf2f802f6f5210f"}
2	13	deadline_passed	1	1344505456	{"kind":"deadline_passed","seq":13,"at":1798233475577,"path":"slow","invocation":12}
2	14	invoked	1	3082007852	{"kind":"invoked","seq":14,"at":1798233475574,"path":"crash","visit":1,"action":"script","definition":"a5d121b7ab178a531896","inputs":"4ae4acf2f802f6f5210f"}
2	15	doubted	1	3644976999	{"kind":"doubted","seq":15,"at":1798233480574,"path":"crash","invocation":14}
2	16	notified	1	2097059366	{"kind":"notified","seq":16,"at":1798233480586,"about":15}
2	17	claimed	1	3313866283	{"kind":"claimed","seq":17,"at":1798233482670,"path":"crash","invocation":14,"event":"DONE","by":{"gate":15,"who":"author@vm","followed":{"note.txt":"ac68ea8c75b70bbdab368d1d15defd92dbac45088a633fe8bab3355cb895dd77"}}}
2	18	invoked	1	1341637885	{"kind":"invoked","seq":18,"at":1798233482678,"path":"think","visit":1,"action":"agent","definition":"b731bfeb6641f5d039a9","inputs":"1acd11b8ce3d6f4f9f2a","text":"Think."}
2	19	steered	1	1408628983	{"kind":"steered","seq":19,"at":1798233489029,"path":"think","invocation":18,"message":"Be brief.","who":"author@vm"}
2	20	spent	1	1152763551	{"kind":"spent","seq":20,"at":1798233490552,"path":"think","invocation":18,"usage":{"model":"openai-chat:scripted","input_tokens":1000,"output_tokens":100,"cost_usd":0.003}}
3	41	notified	1	2575453176	{"kind":"notified","seq":41,"at":1798233490692,"about":40}
2	21	spent	1	3681532914	{"kind":"spent","seq":21,"at":1798233490586,"path":"think","invocation":18,"usage":{"model":"openai-chat:scripted","input_tokens":1000,"output_tokens":100,"cost_usd":0.003}}
2	22	claimed	1	1822141635	{"kind":"claimed","seq":22,"at":1798233490600,"path":"think","invocation":18,"event":"DONE"}
2	23	spawned	1	3125445595	{"kind":"spawned","seq":23,"at":1798233490600,"path":"items","visit":1,"items":{"0":"north","1":"south"}}
2	24	actor_created	1	1718727189	{"kind":"actor_created","seq":24,"at":1798233490600,"path":"items#0.@echo","input":{},"workers":2}
2	25	enqueued	1	3061430917	{"kind":"enqueued","seq":25,"at":1798233490600,"path":"items#0.ask","visit":1,"to":"items#0.@echo","event":"SAY","inputs":["north"]}
2	26	actor_created	1	1448704334	{"kind":"actor_created","seq":26,"at":1798233490600,"path":"items#1.@echo","input":{},"workers":2}
2	27	enqueued	1	3601494943	{"kind":"enqueued","seq":27,"at":1798233490600,"path":"items#1.ask","visit":1,"to":"items#1.@echo","event":"SAY","inputs":["south"]}
2	28	accepted	1	1390614447	{"kind":"accepted","seq":28,"at":1798233490600,"path":"items#0.@echo","message":"items#0.ask:1:0"}
2	29	accepted	1	3180760292	{"kind":"accepted","seq":29,"at":1798233490600,"path":"items#1.@echo","message":"items#1.ask:1:0"}
2	30	invoked	1	1833336121	{"kind":"invoked","seq":30,"at":1798233490600,"path":"items#0.@echo.$worker-0.say","visit":1,"action":"script","definition":"7f6f4a37bbd6b4270788","inputs":"f8d0a2fa59f85d4cb209"}
2	31	invoked	1	2927991328	{"kind":"invoked","seq":31,"at":1798233490600,"path":"items#1.@echo.$worker-0.say","visit":1,"action":"script","definition":"7f6f4a37bbd6b4270788","inputs":"6c7c61fbc337d1bce464"}
2	32	claimed	1	2535856112	{"kind":"claimed","seq":32,"at":1798233490656,"path":"items#1.@echo.$worker-0.say","invocation":31,"event":"DONE","output":{"exit_code":0,"stdout":"south","stderr":""}}
2	33	replied	1	3972928565	{"kind":"replied","seq":33,"at":1798233490656,"path":"items#1.@echo.$worker-0.answer","message":"items#1.ask:1:0","output":{"exit_code":0,"stdout":"south","stderr":""}}
2	34	actor_closed	1	2608949943	{"kind":"actor_closed","seq":34,"at":1798233490656,"path":"items#1.@echo"}
2	35	actor_stopped	1	3837937471	{"kind":"actor_stopped","seq":35,"at":1798233490656,"path":"items#1.@echo"}
2	36	claimed	1	3961568501	{"kind":"claimed","seq":36,"at":1798233490664,"path":"items#0.@echo.$worker-0.say","invocation":30,"event":"DONE","output":{"exit_code":0,"stdout":"north","stderr":""}}
2	37	replied	1	3441111870	{"kind":"replied","seq":37,"at":1798233490664,"path":"items#0.@echo.$worker-0.answer","message":"items#0.ask:1:0","output":{"exit_code":0,"stdout":"north","stderr":""}}
2	38	actor_closed	1	3428553096	{"kind":"actor_closed","seq":38,"at":1798233490664,"path":"items#0.@echo"}
2	39	actor_stopped	1	3004742656	{"kind":"actor_stopped","seq":39,"at":1798233490664,"path":"items#0.@echo"}
2	40	invoked	1	3441706519	{"kind":"invoked","seq":40,"at":1798233490664,"path":"approve","visit":1,"action":"user","definition":"84de975259ec476f23a8","inputs":"fd989629f48e4012b6f9","text":"Which?"}
2	41	notified	1	2575453176	{"kind":"notified","seq":41,"at":1798233490692,"about":40}
2	42	stopped	1	2772042516	{"kind":"stopped","seq":42,"at":1798233493539,"code":"STOPPED","message":"it was stopped by author@vm"}
2	43	configured	1	3986379794	{"kind":"configured","seq":43,"at":1798233501338,"options":{"max_tokens":100000}}
2	44	resumed	1	4028552300	{"kind":"resumed","seq":44,"at":1798233501338}
2	45	revised	1	977140478	{"kind":"revised","seq":45,"at":1798233510533,"operation":"redo","targets":["items#1"],"voided":[[26,27],[29,29],[31,35],[40,40]]}
2	46	actor_created	1	1691846932	{"kind":"actor_created","seq":46,"at":1798233510548,"path":"items#1.@echo","input":{},"workers":2}
2	47	enqueued	1	2054637884	{"kind":"enqueued","seq":47,"at":1798233510548,"path":"items#1.ask","visit":1,"to":"items#1.@echo","event":"SAY","inputs":["south"]}
2	48	accepted	1	3783490630	{"kind":"accepted","seq":48,"at":1798233510548,"path":"items#1.@echo","message":"items#1.ask:1:0"}
2	49	invoked	1	1964523585	{"kind":"invoked","seq":49,"at":1798233510548,"path":"items#1.@echo.$worker-0.say","visit":1,"action":"script","definition":"7f6f4a37bbd6b4270788","inputs":"6c7c61fbc337d1bce464"}
2	50	claimed	1	2257551059	{"kind":"claimed","seq":50,"at":1798233510601,"path":"items#1.@echo.$worker-0.say","invocation":49,"event":"DONE","output":{"exit_code":0,"stdout":"south","stderr":""}}
2	51	replied	1	1724785533	{"kind":"replied","seq":51,"at":1798233510601,"path":"items#1.@echo.$worker-0.answer","message":"items#1.ask:1:0","output":{"exit_code":0,"stdout":"south","stderr":""}}
2	52	actor_closed	1	2307058842	{"kind":"actor_closed","seq":52,"at":1798233510601,"path":"items#1.@echo"}
2	53	actor_stopped	1	4139893010	{"kind":"actor_stopped","seq":53,"at":1798233510601,"path":"items#1.@echo"}
2	54	invoked	1	1635920770	{"kind":"invoked","seq":54,"at":1798233510601,"path":"approve","visit":1,"action":"user","definition":"84de975259ec476f23a8","inputs":"fd989629f48e4012b6f9","text":"Which?"}
2	55	notified	1	2153622232	{"kind":"notified","seq":55,"at":1798233510625,"about":54}
3	1	run_started	1	2257410946	{"kind":"run_started","seq":1,"at":1798233475220,"pin":{"document":{"id":"every","output":"${{ join_result_of('items.ask', 'stdout') }}","actor_templates":{"Echo":{"protocol":{"SAY":{"input":{"type":"string"},"reply":{"type":"object"}}},"initial":"idle","states":{"idle":{"kind":"receive","on":{"SAY":"say"}},"say":{"action":{"kind":"script","command":"cat","stdin":"${{ message_input('SAY') }}","exit_events":{"0":"DONE"}},"transitions":{"DONE":"answer"}},"answer":{"kind":"reply","output":"${{ result('say') }}","target":"idle"}}}},"initial":"write","states":{"write":{"action":{"kind":"script","command":"sh","args":["-c","echo été > note.txt"],"artifacts":{"note":"note.txt"}},"validate":{"kind":"script","command":"true"},"transitions":{"DONE":"tamper"}},"tamper":{"action":{"kind":"script","command":"sh","args":["-c","echo other > note.txt"]},"transitions":{"DONE":"flaky"}},"flaky":{"action":{"kind":"script","command":"false","env":{"NOTE":"${{ artifact_of('write') }}"}},"backoff":{"attempts":2,"initial_ms":10},"on_error":"slow","transitions":{"DONE":"slow"}},"slow":{"action":{"kind":"script","command":"sleep","args":[60]},"after":{"delay_ms":100,"target":"crash"},"transitions":{"DONE":"crash"}},"crash":{"action":{"kind":"script","command":"sh","args":["-c","kill -9 $PPID"]},"on_crash":"ask","transitions":{"DONE":"think"}},"think":{"action":{"kind":"agent","name":"thinker","task":"Think."},"transitions":{"DONE":"items"}},"items":{"kind":"map","over":["north","south"],"actors":{"echo":{"template":"Echo","pool":2}},"initial":"ask","states":{"ask":{"kind":"call","to":"echo","event":"SAY","input":"${{ item() }}","target":"done"},"done":{"kind":"final"}},"on_done":"approve"},"approve":{"action":{"kind":"user","prompt":"Which?"},"transitions":{"END":"done","READ":"read"}},"read":{"action":{"kind":"script","command":"sh","args":["-c","cp \\"$NOTE\\" copy.txt"],"env":{"NOTE":"${{ artifact_of('write') }}"}},"transitions":{"DONE":"done"}},"done":{"kind":"final"}}},"directory":"/srv/golden/postgres/project","file":"/srv/golden/postgres/project/every.yaml","agents":{"thinker":{"prompt":"You think."}}},"args":{},"workdir":"/srv/golden/postgres/project","host":"vm","salt":"d097f8e59e7c8842754a6df8","options":{}}
3	2	invoked	1	2522268768	{"kind":"invoked","seq":2,"at":1798233475288,"path":"write","visit":1,"action":"script","definition":"e4a9abdc5d47d866026f","inputs":"b276863a49ef0fb893b3","guarded":true}
3	3	claimed	1	2107688710	{"kind":"claimed","seq":3,"at":1798233475327,"path":"write","invocation":2,"event":"DONE","artifacts":{"note":{"path":"note.txt","sha256":"ac68ea8c75b70bbdab368d1d15defd92dbac45088a633fe8bab3355cb895dd77","size":6}}}
3	4	judged	1	2898371273	{"kind":"judged","seq":4,"at":1798233475358,"path":"write","invocation":2,"ok":true}
3	5	invoked	1	1858191859	{"kind":"invoked","seq":5,"at":1798233475358,"path":"tamper","visit":1,"action":"script","definition":"cad44f67c98d57a2e076","inputs":"4ae4acf2f802f6f5210f"}
3	6	claimed	1	3715939190	{"kind":"claimed","seq":6,"at":1798233475389,"path":"tamper","invocation":5,"event":"DONE"}
3	7	invoked	1	2689003390	{"kind":"invoked","seq":7,"at":1798233475389,"path":"flaky","visit":1,"action":"script","definition":"f81e1e5216bf6a661af2","inputs":"786e634149436752820e"}
3	8	file_saved	1	3924283516	{"kind":"file_saved","seq":8,"at":1798233475403,"file":"note.txt","saved_as":"/srv/golden/postgres/project/.hyperchart/saved/1/note.txt"}
3	9	deferred	1	2064367644	{"kind":"deferred","seq":9,"at":1798233475431,"path":"flaky","invocation":7,"until":1798233475441,"cause":"backoff","message":"false exited with status 1"}
3	10	restarted	1	421069758	{"kind":"restarted","seq":10,"at":1798233475441,"path":"flaky","invocation":7}
3	11	failed	1	2481804285	{"kind":"failed","seq":11,"at":1798233475473,"path":"flaky","invocation":7,"code":"SCRIPT_FAILED","message":"false exited with status 1"}
3	12	invoked	1	1593648556	{"kind":"invoked","seq":12,"at":1798233475473,"path":"slow","visit":1,"action":"script","definition":"10be067f1df7722cb047","inputs":"4ae4acf2f802f6f5210f"}
3	13	deadline_passed	1	1344505456	{"kind":"deadline_passed","seq":13,"at":1798233475577,"path":"slow","invocation":12}
3	14	invoked	1	3082007852	{"kind":"invoked","seq":14,"at":1798233475574,"path":"crash","visit":1,"action":"script","definition":"a5d121b7ab178a531896","inputs":"4ae4acf2f802f6f5210f"}
3	15	doubted	1	3644976999	{"kind":"doubted","seq":15,"at":1798233480574,"path":"crash","invocation":14}
3	16	notified	1	2097059366	{"kind":"notified","seq":16,"at":1798233480586,"about":15}
3	17	claimed	1	3313866283	{"kind":"claimed","seq":17,"at":1798233482670,"path":"crash","invocation":14,"event":"DONE","by":{"gate":15,"who":"author@vm","followed":{"note.txt":"ac68ea8c75b70bbdab368d1d15defd92dbac45088a633fe8bab3355cb895dd77"}}}
3	18	invoked	1	1341637885	{"kind":"invoked","seq":18,"at":1798233482678,"path":"think","visit":1,"action":"agent","definition":"b731bfeb6641f5d039a9","inputs":"1acd11b8ce3d6f4f9f2a","text":"Think."}
3	19	steered	1	1408628983	{"kind":"steered","seq":19,"at":1798233489029,"path":"think","invocation":18,"message":"Be brief.","who":"author@vm"}
3	20	spent	1	1152763551	{"kind":"spent","seq":20,"at":1798233490552,"path":"think","invocation":18,"usage":{"model":"openai-chat:scripted","input_tokens":1000,"output_tokens":100,"cost_usd":0.003}}
3	21	spent	1	3681532914	{"kind":"spent","seq":21,"at":1798233490586,"path":"think","invocation":18,"usage":{"model":"openai-chat:scripted","input_tokens":1000,"output_tokens":100,"cost_usd":0.003}}
3	22	claimed	1	1822141635	{"kind":"claimed","seq":22,"at":1798233490600,"path":"think","invocation":18,"event":"DONE"}
3	23	spawned	1	3125445595	{"kind":"spawned","seq":23,"at":1798233490600,"path":"items","visit":1,"items":{"0":"north","1":"south"}}
3	24	actor_created	1	1718727189	{"kind":"actor_created","seq":24,"at":1798233490600,"path":"items#0.@echo","input":{},"workers":2}
3	25	enqueued	1	3061430917	{"kind":"enqueued","seq":25,"at":1798233490600,"path":"items#0.ask","visit":1,"to":"items#0.@echo","event":"SAY","inputs":["north"]}
3	26	actor_created	1	1448704334	{"kind":"actor_created","seq":26,"at":1798233490600,"path":"items#1.@echo","input":{},"workers":2}
3	27	enqueued	1	3601494943	{"kind":"enqueued","seq":27,"at":1798233490600,"path":"items#1.ask","visit":1,"to":"items#1.@echo","event":"SAY","inputs":["south"]}
3	28	accepted	1	1390614447	{"kind":"accepted","seq":28,"at":1798233490600,"path":"items#0.@echo","message":"items#0.ask:1:0"}
3	29	accepted	1	3180760292	{"kind":"accepted","seq":29,"at":1798233490600,"path":"items#1.@echo","message":"items#1.ask:1:0"}
3	30	invoked	1	1833336121	{"kind":"invoked","seq":30,"at":1798233490600,"path":"items#0.@echo.$worker-0.say","visit":1,"action":"script","definition":"7f6f4a37bbd6b4270788","inputs":"f8d0a2fa59f85d4cb209"}
3	31	invoked	1	2927991328	{"kind":"invoked","seq":31,"at":1798233490600,"path":"items#1.@echo.$worker-0.say","visit":1,"action":"script","definition":"7f6f4a37bbd6b4270788","inputs":"6c7c61fbc337d1bce464"}
3	32	claimed	1	2535856112	{"kind":"claimed","seq":32,"at":1798233490656,"path":"items#1.@echo.$worker-0.say","invocation":31,"event":"DONE","output":{"exit_code":0,"stdout":"south","stderr":""}}
3	33	replied	1	3972928565	{"kind":"replied","seq":33,"at":1798233490656,"path":"items#1.@echo.$worker-0.answer","message":"items#1.ask:1:0","output":{"exit_code":0,"stdout":"south","stderr":""}}
3	34	actor_closed	1	2608949943	{"kind":"actor_closed","seq":34,"at":1798233490656,"path":"items#1.@echo"}
3	35	actor_stopped	1	3837937471	{"kind":"actor_stopped","seq":35,"at":1798233490656,"path":"items#1.@echo"}
3	36	claimed	1	3961568501	{"kind":"claimed","seq":36,"at":1798233490664,"path":"items#0.@echo.$worker-0.say","invocation":30,"event":"DONE","output":{"exit_code":0,"stdout":"north","stderr":""}}
3	37	replied	1	3441111870	{"kind":"replied","seq":37,"at":1798233490664,"path":"items#0.@echo.$worker-0.answer","message":"items#0.ask:1:0","output":{"exit_code":0,"stdout":"north","stderr":""}}
3	38	actor_closed	1	3428553096	{"kind":"actor_closed","seq":38,"at":1798233490664,"path":"items#0.@echo"}
3	39	actor_stopped	1	3004742656	{"kind":"actor_stopped","seq":39,"at":1798233490664,"path":"items#0.@echo"}
3	40	invoked	1	3441706519	{"kind":"invoked","seq":40,"at":1798233490664,"path":"approve","visit":1,"action":"user","definition":"84de975259ec476f23a8","inputs":"fd989629f48e4012b6f9","text":"Which?"}
3	42	stopped	1	2772042516	{"kind":"stopped","seq":42,"at":1798233493539,"code":"STOPPED","message":"it was stopped by author@vm"}
3	43	configured	1	3986379794	{"kind":"configured","seq":43,"at":1798233501338,"options":{"max_tokens":100000}}
3	44	resumed	1	4028552300	{"kind":"resumed","seq":44,"at":1798233501338}
3	45	revised	1	977140478	{"kind":"revised","seq":45,"at":1798233510533,"operation":"redo","targets":["items#1"],"voided":[[26,27],[29,29],[31,35],[40,40]]}
3	46	actor_created	1	1691846932	{"kind":"actor_created","seq":46,"at":1798233510548,"path":"items#1.@echo","input":{},"workers":2}
3	47	enqueued	1	2054637884	{"kind":"enqueued","seq":47,"at":1798233510548,"path":"items#1.ask","visit":1,"to":"items#1.@echo","event":"SAY","inputs":["south"]}
3	48	accepted	1	3783490630	{"kind":"accepted","seq":48,"at":1798233510548,"path":"items#1.@echo","message":"items#1.ask:1:0"}
3	49	invoked	1	1964523585	{"kind":"invoked","seq":49,"at":1798233510548,"path":"items#1.@echo.$worker-0.say","visit":1,"action":"script","definition":"7f6f4a37bbd6b4270788","inputs":"6c7c61fbc337d1bce464"}
3	50	claimed	1	2257551059	{"kind":"claimed","seq":50,"at":1798233510601,"path":"items#1.@echo.$worker-0.say","invocation":49,"event":"DONE","output":{"exit_code":0,"stdout":"south","stderr":""}}
3	51	replied	1	1724785533	{"kind":"replied","seq":51,"at":1798233510601,"path":"items#1.@echo.$worker-0.answer","message":"items#1.ask:1:0","output":{"exit_code":0,"stdout":"south","stderr":""}}
3	52	actor_closed	1	2307058842	{"kind":"actor_closed","seq":52,"at":1798233510601,"path":"items#1.@echo"}
3	53	actor_stopped	1	4139893010	{"kind":"actor_stopped","seq":53,"at":1798233510601,"path":"items#1.@echo"}
3	54	invoked	1	1635920770	{"kind":"invoked","seq":54,"at":1798233510601,"path":"approve","visit":1,"action":"user","definition":"84de975259ec476f23a8","inputs":"fd989629f48e4012b6f9","text":"Which?"}
3	55	notified	1	2153622232	{"kind":"notified","seq":55,"at":1798233510625,"about":54}
3	56	revised	1	204056925	{"kind":"revised","seq":56,"at":1798233514409,"operation":"fork","targets":["fact 55"],"voided":[[26,27],[29,29],[31,35],[40,40],[54,54]]}
3	57	forked	1	1091604477	{"kind":"forked","seq":57,"at":1798233514409,"parent":"every","workdir":"/tmp","host":"vm","salt":"b30f6dd4665c70272fc27bbd"}
3	58	stopped	1	4280964316	{"kind":"stopped","seq":58,"at":1798233514409,"code":"FORKED","message":"it was forked from 'every' and not yet resumed"}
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
1	2	1798233482665	t	\\x72bf55293f3b99e92af8ac49fdec56ae7725600b4781fa69461cd57bb3840259	906d87c4 {"type":"respond","answer":{"gate":15,"event":"DONE","who":"author@vm"}}
2	2	1798233489004	t	\N	0b01df80 {"type":"steer","invocation":18,"message":"Be brief.","who":"author@vm"}
\.


--
-- Data for Name: hyperchart_placements; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.hyperchart_placements (run, host, project, had_files, since, offered_epoch, offered_until, declined, owes_files, delivered) FROM stdin;
\.


--
-- Data for Name: hyperchart_runs; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.hyperchart_runs (number, id, chart, created_at, draft, parked, epoch, seq, driver, token, server_start, wake_at, summary) FROM stdin;
1	merged	"merged"	1798233469314	f	t	1	10	\N	4174236131137357155	1798233467888	\N	ee959826 {"run_id":"merged","chart":"merged","status":"complete","output":null,"error":null,"notify":null,"gates":[],"failed_items":[{"path":"items#1","message":"its merge conflicts in shared.txt"}],"usage":{"input_tokens":0,"output_tokens":0,"cost_usd":null},"waits":[],"workdir":"/srv/golden/postgres/project","branch":"hyperchart/merged","worktree":"/srv/golden/postgres/project/.hyperchart/postgres-runs/merged/worktrees/run","created_at":1798233468971,"updated_at":1798233470881}
2	every	"every"	1798233475256	f	t	6	55	\N	4097758988457757497	1798233467888	\N	5120cbf8 {"run_id":"every","chart":"every","status":"waiting","output":null,"error":null,"notify":null,"gates":[{"seq_id":54,"path":"approve","prompt":"Which?","events":["END","READ"],"reply_schema":null,"options":[],"expires_at":null}],"failed_items":[],"usage":{"input_tokens":2000,"output_tokens":200,"cost_usd":0.006},"waits":[],"workdir":"/srv/golden/postgres/project","branch":null,"worktree":null,"created_at":1798233475220,"updated_at":1798233510625}
3	anywhere	"every"	1798233514084	f	t	1	58	\N	3296412929522916722	1798233467888	\N	32b684a3 {"run_id":"anywhere","chart":"every","status":"stopped","output":null,"error":{"code":"FORKED","path":"","message":"it was forked from 'every' and not yet resumed"},"notify":null,"gates":[],"failed_items":[],"usage":{"input_tokens":2000,"output_tokens":200,"cost_usd":0.006},"waits":[],"workdir":"/tmp","branch":null,"worktree":null,"created_at":1798233475220,"updated_at":1798233514409}
\.


--
-- Data for Name: hyperchart_schema; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.hyperchart_schema (version) FROM stdin;
1
2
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

SELECT pg_catalog.setval('public.hyperchart_mail_id_seq', 2, true);


--
-- Name: hyperchart_runs_number_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.hyperchart_runs_number_seq', 3, true);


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
-- Name: hyperchart_placements hyperchart_placements_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.hyperchart_placements
    ADD CONSTRAINT hyperchart_placements_pkey PRIMARY KEY (run);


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
-- Name: hyperchart_workers hyperchart_workers_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.hyperchart_workers
    ADD CONSTRAINT hyperchart_workers_pkey PRIMARY KEY (id);


--
-- Name: hyperchart_jobs_run; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX hyperchart_jobs_run ON public.hyperchart_jobs USING btree (run, ((outcome IS NOT NULL)));


--
-- Name: hyperchart_mail_unread; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX hyperchart_mail_unread ON public.hyperchart_mail USING btree (run, id) WHERE (NOT consumed);


--
-- Name: hyperchart_placements_owing; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX hyperchart_placements_owing ON public.hyperchart_placements USING btree (run) WHERE owes_files;


--
-- Name: hyperchart_runs_due; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX hyperchart_runs_due ON public.hyperchart_runs USING btree (parked, wake_at);


--
-- Name: hyperchart_runs_folded_id; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX hyperchart_runs_folded_id ON public.hyperchart_runs USING btree (lower(id));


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
-- PostgreSQL database dump complete
--


